"""A call to a simulator as a value, which can be split, sent, kept and made again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from simhitch.contract import Actions, Array, Frame, Simulator, Values, take


@dataclass(frozen=True)
class Reset:
    worlds: Array
    seeds: Array
    start: Values

    def apply(self, simulator: Simulator) -> Frame:
        return simulator.reset(self.worlds, self.seeds, self.start or None)

    def only(self, chosen: Array, first: int = 0) -> "Reset":
        """The part for the worlds where `chosen` is true, with world `first` renumbered as 0."""
        kept = chosen[self.worlds]
        return Reset(self.worlds[kept] - first, self.seeds[kept], take(self.start, kept))


@dataclass(frozen=True)
class Step:
    worlds: Array
    actions: Mapping[str, Actions]

    @classmethod
    def of(cls, actions: Mapping[str, Actions]) -> "Step":
        counts = np.bincount(np.concatenate([each.world for each in actions.values()]))
        return cls(counts.nonzero()[0], actions)

    def apply(self, simulator: Simulator) -> Frame:
        return simulator.step(self.actions)

    def only(self, chosen: Array, first: int = 0) -> "Step":
        actions = {
            role: Actions(each.world[kept] - first, each.agent[kept], take(each.values, kept))
            for role, each in self.actions.items()
            if len(kept := chosen[each.world].nonzero()[0])
        }
        return Step(self.worlds[chosen[self.worlds]] - first, actions)


Call: TypeAlias = Reset | Step
