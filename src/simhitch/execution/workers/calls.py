"""A call to a simulator as a value, which can be split, sent, kept and made again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simhitch.contract import Actions, Array, Frame, Simulator, Values, take
from simhitch.stepping.waiting import union

_NONE = np.empty(0, np.int64)


@dataclass(slots=True)
class Call:
    """Steps some worlds, and begins episodes in others."""

    worlds: Array
    """All of them, ascending."""
    actions: Mapping[str, Actions]
    begun: Array
    seeds: Array
    start: Values

    @classmethod
    def of(
        cls,
        actions: Mapping[str, Actions],
        begun: Array = _NONE,
        seeds: Array = _NONE,
        start: Values | None = None,
    ) -> "Call":
        worlds = union(begun, *(each.world for each in actions.values()))
        return cls(worlds, actions, begun, seeds, start or {})

    def apply(self, simulator: Simulator) -> Frame:
        if not self.actions:
            return simulator.reset(self.begun, self.seeds, self.start or None)
        if not len(self.begun):
            return simulator.step(self.actions)
        return Frame.merge(simulator.step_and_reset(self.actions, self.begun, self.seeds))

    def only(self, chosen: Array, first: int = 0) -> "Call":
        """The part for the worlds where `chosen` is true, with world `first` renumbered as 0."""
        actions = {
            role: Actions(each.world[kept] - first, each.agent[kept], take(each.values, kept))
            for role, each in self.actions.items()
            if len(kept := chosen[each.world].nonzero()[0])
        }
        worlds, kept = self.worlds[chosen[self.worlds]] - first, chosen[self.begun]
        return Call(
            worlds, actions, self.begun[kept] - first, self.seeds[kept], take(self.start, kept)
        )
