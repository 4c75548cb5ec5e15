"""What is measured on whole episodes: each loop, each input's travel, and each limit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from simhitch.comparison.loops import Loop, measure_loop, measure_travel
from simhitch.comparison.trajectories import beginnings, entries
from simhitch.contract import Array, Choice, Spec, Values, join
from simhitch.controllers.classical import role_prefix


@dataclass(frozen=True)
class Behaviour:
    """Of one controller. An entry of an array is named as in "level[0]"."""

    loops: Mapping[str, Loop] = field(default_factory=dict)
    travel: Mapping[str, Values] = field(default_factory=dict)
    """By input: each "episode" and its "travel", or its number of switches for a Choice."""
    excess: Mapping[str, Values] = field(default_factory=dict)
    """By limit: each "episode" and its greatest "excess", which is negative if it stayed within."""

    @classmethod
    def of(cls, spec: Spec, role: str, table: Values) -> Self:
        declared, first = spec.roles[role], beginnings(table)
        prefix = role_prefix(spec, role)
        loops, travel, excess = {}, {}, {}
        for name in declared.loops:
            true = table.get(f"true.{name}", table[f"observation.{name}"]).astype(float)
            wanted = entries(name, table[f"setpoint.{name}"].astype(float))
            for (entry, value), (_, setpoint) in zip(entries(name, true), wanted, strict=True):
                loop = measure_loop(table["episode"], first, table["time"], value, setpoint)
                loops[prefix + entry] = loop
        episode = table["episode"][first]
        for name, action in declared.action.items() if loops else ():
            for entry, value in entries(name, table[f"action.{name}"]):
                moved = measure_travel(first, value, switches=isinstance(action, Choice))
                travel[prefix + entry] = {"episode": episode, "travel": moved}
        for name, limit in spec.limits.items():
            if (limited := table.get(f"limit.{name}")) is not None:
                beyond: Array = np.maximum(limited - limit.high, limit.low - limited)
                beyond = beyond.reshape(len(first), -1).max(axis=1)
                beyond[first] = -np.inf  # no controller chose the start
                greatest = np.maximum.reduceat(beyond, np.flatnonzero(first))
                excess[name] = {"episode": episode, "excess": greatest}
        return cls(loops, travel, excess)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        loops, travel, excess = defaultdict(list), defaultdict(list), defaultdict(list)
        for part in parts:
            for name, loop in part.loops.items():
                loops[name].append(loop)
            for name, moved in part.travel.items():
                travel[name].append(moved)
            for name, beyond in part.excess.items():
                excess[name].append(beyond)
        return cls(
            {name: Loop.join(each) for name, each in loops.items()},
            {name: join(each) for name, each in travel.items()},
            {name: join(each) for name, each in excess.items()},
        )
