"""Where each controller holds along a sweep, and where it stops working."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from simhitch.comparison import charts
from simhitch.comparison.statistics import Estimate
from simhitch.comparison.summary import number
from simhitch.comparison.sweep import HOLDS, Sweep

_MARKERS = "Xs^DvP*"
_MAPS_ABREAST = 3
_MOST_TICKS = 7
Marks = Mapping[str, dict[str, Any]]
"""The marker of each way to stop working."""


def sweep_chart(sweep: Sweep, colours: Mapping[str, str]) -> bytes:
    outcomes = [p.outcome(result) for pairs in sweep.contenders.values() for p, result in pairs]
    marks = {
        why: {"marker": _MARKERS[at % len(_MARKERS)], "ls": "", "ms": 7, "color": charts.RED}
        | {"mec": "white", "mew": 0.7}
        for at, why in enumerate(sorted(set(outcomes) - {HOLDS}))
    }
    if len(sweep.axes) > 1:
        rows = -(-len(sweep.contenders) // _MAPS_ABREAST)
        return charts.figure_svg(partial(_maps, sweep, marks), (charts.WIDE, 0.6 + 3.4 * rows))
    limits = list(dict.fromkeys(n for p in sweep.points for r in p.results for n in r.limits))
    heights = [2.4, *[1.2] * len(limits), 0.3 * len(sweep.contenders)]
    draw = partial(_lines, sweep, colours, marks, limits, heights)
    return charts.figure_svg(draw, (charts.WIDE, charts.stacked_height(heights)))


def _lines(
    sweep: Sweep,
    colours: Mapping[str, str],
    marks: Marks,
    limits: Sequence[str],
    heights: Sequence[float],
    figure: Figure,
) -> None:
    returns, *rates, strips = charts.stacked_axes(figure, heights)
    values = np.array(sweep.axes[0].values)
    means = []
    for row, (name, pairs) in enumerate(sweep.contenders.items()):
        figures = [Estimate.of(result.returns) for _, result in pairs]
        means += [each.mean for each in figures]
        _band(returns, values, [(each.mean, *each.interval) for each in figures], colours[name])
        for axes, limit in zip(rates, limits, strict=True):
            found = [result.limits.get(limit) for _, result in pairs]
            shares = [(each.rate, *each.interval) if each else (np.nan,) * 3 for each in found]
            _band(axes, values, 100 * np.array(shares), colours[name])
        outcomes = np.array([point.outcome(result) for point, result in pairs])
        holding = np.where(outcomes == HOLDS, row, np.nan)
        strips.plot(values, holding, "o-", color=colours[name], lw=5, ms=7)
        for why, mark in marks.items():
            strips.plot(values, np.where(outcomes == why, row, np.nan), **mark)
    scale = charts.spread_out(returns, "y", np.nan_to_num(means))
    charts.name_panel(returns, "mean return" + " (logarithmic scale)" * scale)
    for axes, limit in zip(rates, limits, strict=True):
        declared = next(r.limits[limit] for p in sweep.points for r in p.results if r.limits)
        axes.axhline(100 * declared.limit.chance, **charts.LIMIT)
        charts.name_panel(axes, f"episodes that cross {limit} (%)")
    charts.name_panel(strips, "where each holds")
    for row, name in enumerate(sweep.contenders):
        place = strips.get_yaxis_transform()
        strips.plot([-0.04, -0.01], [row] * 2, color=colours[name], transform=place, clip_on=False)
    strips.set(xlabel=sweep.axes[0].label, ylim=(len(sweep.contenders) - 0.5, -0.5), yticks=[])
    for axes in (returns, *rates, strips):
        axes.set_xlim(values[0] - np.ptp(values) / 50, values[-1] + np.ptp(values) / 50)
    keys = [(name, {"color": colours[name]}) for name in sweep.contenders]
    charts.legend_above(
        figure, [*keys, *[("allowed", charts.LIMIT)] * bool(limits), *marks.items()]
    )


def _band(axes: Axes, values: Any, figures: Any, colour: str) -> None:
    middle, low, high = np.transpose(figures)
    axes.fill_between(values, low, high, color=colour, alpha=0.15, lw=0)
    axes.plot(values, middle, "o-", color=colour, lw=1.6, ms=3.5)


def _maps(sweep: Sweep, marks: Marks, figure: Figure) -> None:
    """All on one scale of colour, which a few crashes do not stretch."""
    across, up = sweep.axes
    shape = len(across.values), len(up.values)
    means = np.array([[result.mean for _, result in each] for each in sweep.contenders.values()])
    known = means[np.isfinite(means)]
    scale = Normalize(*np.quantile(known, [0.1, 1])) if len(known) else Normalize()
    figure.set_layout_engine("constrained")
    columns = min(len(means), _MAPS_ABREAST)
    grid = figure.subplots(-(-len(means) // columns), columns, squeeze=False)
    for axes, (name, pairs), mean in zip(grid.flat, sweep.contenders.items(), means, strict=False):
        image = axes.pcolormesh(
            across.values, up.values, mean.reshape(shape).T, norm=scale, cmap="Blues_r"
        )
        for why, mark in marks.items():
            at = [[*point.at.values()] for point, result in pairs if point.outcome(result) == why]
            axes.plot(*np.reshape(at, (-1, 2)).T, **mark)
        axes.set(xlabel=across.label, ylabel=up.label, facecolor="#c9cfd6")
        axes.set_title(charts.short(name, 40), loc="left", weight="bold", size=9)
        for ticks, axis in ((axes.xaxis, across), (axes.yaxis, up)):
            some = axis.values[:: -(-len(axis.values) // _MOST_TICKS)]
            ticks.set_ticks(some, [number(each, 3) for each in some])
    for axes in grid.flat[len(means) :]:
        axes.set_visible(False)
    figure.colorbar(image, ax=grid, label="mean return", extend="min")
    if marks:
        charts.legend_above(figure, list(marks.items()), "outside upper left")
