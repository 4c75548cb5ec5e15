"""The report's section on what a policy does, for explaining it to an operator."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from simhitch.comparison import Section
from simhitch.contract import Array, Choice, Integer, Real, setpoint_of
from simhitch.diagnosis.sampling import Decisions
from simhitch.diagnosis.sensitivity import Sensitivity, sensitivity
from simhitch.diagnosis.signals import Signal
from simhitch.policy.role import RolePolicy
from simhitch.terminal import Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USED = 0.05  # of the effects on some input, or a fifth of the largest if that is less
_SECOND = 0.15
_CLEAR = 0.5  # a correlation that shows a direction
_FOLLOWING = 0.7  # the spread of two signals' difference, against their own
_MOST_DOTS = 800
_MOST_LABELS = 12
_METHOD = (
    "Each share is how far an input moves when that signal alone is taken from another episode, as"
    " a part of the same for all signals. The dots are the policy's own decisions."
)
_MEMORY = " The policy has a memory, so the same readings need not give the same input."


def explanation(policy: RolePolicy, decisions: Decisions, role: str | None) -> Section:
    found = sensitivity(policy, decisions)
    figures = {}
    for column, each in enumerate(found.inputs):
        if shown := [s for s in _leading(found, column) if s.entry is not None]:
            title = f"{each.title} against {_listed(shown)}"
            figures[title] = partial(_draw, decisions=decisions, action=each, observed=shown)
    rows = [
        [each.title, *(f"{share:.0%}" if varied else "constant" for share in shares)]
        for each, shares, varied in zip(found.observed, found.shares, found.varied, strict=True)
    ]
    return Section(
        "What the policy does" if role is None else f"What the policy of {role} does",
        "\n".join([*_sentences(found, decisions), _METHOD + _MEMORY * bool(policy.memory)]),
        figures,
        Sheet(["observed", *(each.title for each in found.inputs)], rows),
    )


def _sentences(found: Sensitivity, decisions: Decisions) -> Iterator[str]:
    bar = np.minimum(_USED, found.shares.max(axis=0) / 5)
    is_used = (found.shares > bar).any(axis=1)
    groups = {
        "It uses {}.": is_used,
        "It all but ignores {}.": found.varied & ~is_used,
        "Nothing can be said of {}, which never changed.": ~found.varied,
    }
    yield " ".join(
        text.format(_listed([found.observed[row] for row in np.flatnonzero(chosen)]))
        for text, chosen in groups.items()
        if chosen.any()
    )
    for column, each in enumerate(found.inputs):
        values = each.read(decisions.group("action"))
        if leading := _leading(found, column):
            yield f"{each.title} {_dependence(found, leading, column)}."
        elif not np.ptp(values):
            yield f"{each.title} is always {each.worded(values[0])}."


def _leading(found: Sensitivity, column: int) -> list[Signal]:
    """The one or two signals that an input depends on most."""
    shares = found.shares[:, column]
    rows = np.argsort(-shares, kind="stable")[:2]
    bars = 0, _SECOND
    return [found.observed[row] for row, bar in zip(rows, bars, strict=False) if shares[row] > bar]


def _dependence(found: Sensitivity, leading: list[Signal], column: int) -> str:
    ways, unclear = [], []
    for each in leading:
        direction = found.directions[found.observed.index(each), column]
        if abs(direction) < _CLEAR or not found.inputs[column].is_number:
            unclear.append(each)
        else:
            ways.append(f"{'rises' if direction > 0 else 'falls'} as {each.title} rises")
    return ", and ".join(ways + ([f"depends on {_listed(unclear)}"] if unclear else []))


def _listed(signals: Sequence[Signal]) -> str:
    *others, last = (each.title for each in signals)
    return f"{', '.join(others)} and {last}" if others else last


def _draw(axes: "Axes", decisions: Decisions, action: Signal, observed: list[Signal]) -> None:
    """A number is drawn over the first signal, and coloured by the second. A choice is the colour,
    over both.
    """
    rows = np.random.default_rng(0).permutation(len(decisions))[:_MOST_DOTS]
    taken = action.read(decisions.group("action"))[rows]
    readings = [(label, each[rows]) for label, each in _readings(decisions, observed)]
    (label, across), *second = readings
    axes.set_xlabel(label)
    if second and isinstance(action.field, Choice) and len(set(taken)) <= _MOST_LABELS:
        for value in np.unique(taken):
            dots = across[taken == value], second[0][1][taken == value]
            axes.scatter(*dots, s=7, lw=0, label=action.worded(value))
        axes.set_ylabel(second[0][0])
        axes.legend(markerscale=2, fontsize=8, handletextpad=0, ncols=1 + len(set(taken)) // 6)
        return
    drawn = axes.scatter(across, taken, s=7, lw=0, c=second[0][1] if second else "#0072b2")
    axes.set_ylabel(_label(action))
    if not isinstance(action.field, Real) and len(ticks := np.unique(taken)) <= _MOST_LABELS:
        axes.set_yticks(ticks, [action.worded(each) for each in ticks])
    if second:
        axes.figure.colorbar(drawn, ax=axes, label=second[0][0], pad=0.03, fraction=0.17)


def _readings(decisions: Decisions, observed: list[Signal]) -> Iterator[tuple[str, Array]]:
    """A signal that has a set point is shown as its error, and so is one that follows the other."""
    seen = decisions.group("observation")
    if len(observed) == 2 and all(each.is_number for each in observed):
        first, second = observed
        gap = first.read(seen).astype(float) - second.read(seen)
        spread = min(each.read(seen).std() for each in observed)
        if first.unit == second.unit and gap.std() < _FOLLOWING * spread:
            yield _label(first, f" less {second.title}"), gap
            yield _label(first), first.read(seen)
            return
    for each in observed:
        if isinstance(each.field, Real | Integer) and each.field.setpoint is not None:
            wanted = each.read({each.name: setpoint_of(each.field, seen)})
            yield _label(each, " less its set point"), each.read(seen) - wanted
        else:
            yield _label(each), each.read(seen)


def _label(signal: Signal, suffix: str = "") -> str:
    return signal.title + suffix + (f" ({signal.unit})" if signal.unit else "")
