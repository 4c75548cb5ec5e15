"""Tunes `constant`: the best fixed action."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from simhitch.contract import Column, Real, Spec
from simhitch.controllers.basic import finite_range
from simhitch.controllers.classical import action_fields
from simhitch.modelling.values import at_rest
from simhitch.optimizing.parameters import Parameter, Path, Tunable
from simhitch.optimizing.scorer import Budget, Scorer
from simhitch.rivals.tuned import Tuned, tuned

_EPISODES = 100  # for each number
_MOST_ENTRIES = 16  # the entries of a larger action share one number


def tune_constant(scorer: Scorer) -> Tuned:
    tunable = constant_tunable(scorer.spec)
    with scorer.spending(Budget(episodes=_EPISODES * (1 + len(tunable.parameters)))):
        return tuned(scorer, tunable)


def constant_tunable(spec: Spec) -> Tunable:
    """It starts at rest."""
    fields = action_fields(spec)
    arguments: dict[str, Any] = {}
    for name, rest in at_rest(fields).items():
        rest = np.broadcast_to(rest, fields[name].shape)
        rest = rest if isinstance(fields[name], Real) else np.rint(rest).astype(int)
        arguments[name] = rest.flat[0].item() if _shares_one(fields[name]) else rest.tolist()
    parameters = [each for name in fields for each in action_parameters((name,), fields[name])]
    return Tunable("constant", arguments, parameters)


def action_parameters(path: Path, field: Column, skip: Collection[int] = ()) -> Iterator[Parameter]:
    """For each entry that has a range, but for the places to `skip`."""
    low, high = finite_range("", field)
    ranges = {index: (low[index], high[index]) for index in np.ndindex(field.shape)}
    if _shares_one(field):
        ranges = {(): (low.max(), high.min())}
    is_whole, is_open = not isinstance(field, Real), not np.array_equal((low, high), field.bounds)
    for place, (index, (least, most)) in enumerate(ranges.items()):
        if least < most and place not in skip:
            yield Parameter((*path, *index), float(least), float(most), "linear", is_whole, is_open)


def _shares_one(field: Column) -> bool:
    low, high = field.bounds
    return low.size > _MOST_ENTRIES and bool(low.max() <= high.min())
