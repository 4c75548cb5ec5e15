"""How the return depends on each number, with the others at their best."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from simhitch.contract import Array
from simhitch.optimizing.parameters import Parameter, moved
from simhitch.optimizing.scorer import Scorer
from simhitch.rivals.tuned import Tuned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ACROSS = np.linspace(0, 1, 6)
_NEAR = np.array([-0.1, -0.04, 0.04, 0.1])  # shares of the range, from the best
_EPISODES = 8  # for each value


@dataclass(frozen=True)
class Profile:
    parameter: Parameter
    best: float
    episodes: int
    values: Array
    returns: Array
    """Means over the same few episodes. NaN where the controller failed."""
    breaks_a_limit: Array

    def draw(self, axes: "Axes") -> None:
        from simhitch.comparison import charts

        values, returns, failed = self.values, self.returns, np.isnan(self.returns)
        axes.plot(values, returns, "o-", color=charts.colour(0), ms=3.5, lw=1.4)
        axes.axvline(self.best, color=charts.INK, ls="--", lw=1, label="chosen")
        if (broken := self.breaks_a_limit & ~failed).any():
            axes.plot(
                values[broken], returns[broken], "s", color=charts.RED, label="breaks a limit"
            )
        if failed.any():
            foot = {"transform": axes.get_xaxis_transform(), "color": charts.RED, "label": "failed"}
            axes.plot(values[failed], np.full(failed.sum(), 0.04), "x", **foot)  # type: ignore[arg-type]
        if self.parameter.scale == "logarithmic":
            axes.set_xscale("symlog", linthresh=np.abs(values).min() / 10)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.autoscale(axis="x")
        is_spread = not failed.all() and charts.spread_out(axes, "y", returns[~failed])
        axes.set(ylabel="mean return" + " (logarithmic)" * is_spread)
        axes.legend(fontsize=8, framealpha=0.8, edgecolor="none")


def measure_profiles(scorer: Scorer, tuned: Tuned) -> list[Profile]:
    """For as many of the numbers as the scorer can afford."""
    tunable, profiles = tuned.tunable, []
    points = max(len(tunable.parameters), 1) * (len(_ACROSS) + len(_NEAR) + 1)
    episodes = scorer.fresh(int(np.clip(scorer.affordable / points, 1, _EPISODES)))
    chances = [each.chance for each in scorer.spec.limits.values()]
    with scorer.spending(1):
        for index, (each, best) in enumerate(zip(tunable.parameters, tuned.best, strict=True)):
            places = np.clip([*_ACROSS, *(each.position(best) + _NEAR)], 0, 1)
            values = sorted({best, *map(each.value, places)})
            controllers = [tunable.controller(moved(tuned.best, index, x)) for x in values]
            scores = scorer(controllers, episodes)
            breaks = ((scores.excess > 0).mean(axis=1) > chances).any(axis=1)
            profiles.append(
                Profile(each, best, len(episodes), np.array(values), scores.returns.mean(1), breaks)
            )
    return profiles
