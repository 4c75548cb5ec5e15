"""Finds out whether episodes repeat, by running a few again."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from simhitch.contract import (
    RUNNING,
    Actions,
    Array,
    Controller,
    Frame,
    Rows,
    Simulator,
    SimulatorError,
    Values,
    take,
)
from simhitch.encoding.checks import checked_actions
from simhitch.stepping.boundary import Wrapper, has_losses

_MOST_ROWS = 20_000
_MOST_EPISODES = 8
_SHARE = 0.1  # of the episodes
_SIMULATOR_ROUNDING = 1e-6
_CONTROLLER_ROUNDING = 1e-3  # of its largest action; a network's sums depend on the batch's size


class FirstEpisodes(Wrapper):
    """Keeps the actions and the rows of a few episodes, or of their beginnings."""

    def __init__(self, inner: Simulator, episodes: int) -> None:
        super().__init__(inner)
        self._count = min(math.ceil(_SHARE * episodes), _MOST_EPISODES, self.worlds)
        self._worlds = np.arange(self._count)
        self._running = np.arange(self.worlds) < self._count
        self._rows: list[Mapping[str, Rows]] = []
        self._actions: list[Mapping[str, Actions]] = []
        self._room = _MOST_ROWS

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        if self._rows or not self._room:
            return self.inner.reset(worlds, seeds, start)
        self._seeds, self._start = seeds[self._worlds], take(start or {}, self._worlds)
        return self._keep(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        if self._room <= 0:
            return self.inner.step(actions)
        self._actions.append(
            {
                role: Actions(each.world[kept], each.agent[kept], take(each.values, kept))
                for role, each in actions.items()
                if len(kept := np.flatnonzero(self._running[each.world]))
            }
        )
        return self._keep(self.inner.step(actions))

    def simulator_repeats(self) -> bool:
        """Whether the same seeds and the same actions give the same rows."""
        for step, expected in enumerate(self._rows):
            if step:
                frame = self.inner.step(self._actions[step - 1])
            else:
                frame = self.inner.reset(self._worlds, self._seeds, self._start)
            if has_losses(frame.state):
                break
            if not _same(self._told(frame.rows), self._told(expected)):
                return False
        return True

    def controller_repeats(self, controller: Controller) -> bool:
        """Whether the same rows get the same actions."""
        if self._rows:
            controller.begin(self._worlds, self._seeds)
        gaps: dict[tuple[str, str], float] = defaultdict(float)
        sizes = gaps.copy()
        for rows, actions in zip(self._rows, self._actions, strict=False):
            for role, expected in actions.items():
                fields = self.spec.roles[role].action
                try:
                    answer = controller.act(role, rows[role].deciding())
                    found = checked_actions(fields, answer, expected.world)
                except SimulatorError:
                    return False
                for name, each in expected.values.items():
                    key, value = (role, name), each.astype(float)
                    gaps[key] = max(gaps[key], np.abs(found[name] - value).max())
                    sizes[key] = max(sizes[key], np.abs(value).max())
        return all(gaps[key] <= _CONTROLLER_ROUNDING * sizes[key] for key in gaps)

    def _keep(self, frame: Frame) -> Frame:
        if has_losses(frame.state[self._running[frame.worlds]]):
            self._room = 0
            return frame
        self._rows.append(
            {
                role: rows.take(kept)
                for role, rows in frame.rows.items()
                if len(kept := np.flatnonzero(self._running[rows.world]))
            }
        )
        self._running[frame.worlds] &= frame.state == RUNNING
        self._room -= sum(map(len, self._rows[-1].values())) if self._running.any() else _MOST_ROWS
        return frame

    def _told(self, by_role: Mapping[str, Rows]) -> Values:
        """A Set counts by its size, since its spare slots may hold anything."""
        told: dict[str, Array] = {}
        for role, rows in by_role.items():
            seen = [rows.observation[name] for name in self.spec.roles[role].observation]
            columns = rows.world, rows.agent, rows.status, rows.reward, *seen
            told |= {f"{role} {place}": each for place, each in enumerate(columns)}
        return told


def _same(found: Values, expected: Values) -> bool:
    return found.keys() == expected.keys() and all(
        found[name].shape == each.shape
        and np.allclose(found[name], each, _SIMULATOR_ROUNDING, _SIMULATOR_ROUNDING)
        for name, each in expected.items()
    )
