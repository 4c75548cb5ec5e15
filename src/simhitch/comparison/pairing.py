"""Finds out whether episodes repeat, by running one again."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import (
    LOST,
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
from simhitch.stepping.boundary import Wrapper

_MOST_ROWS = 20_000
_WORLD = np.zeros(1, np.int64)
_SIMULATOR_ROUNDING = 1e-6
_CONTROLLER_ROUNDING = 1e-3  # a network's arithmetic depends on the size of the batch


class FirstEpisode(Wrapper):
    """Keeps the actions and the rows of world 0's first episode, or of its beginning."""

    def __init__(self, inner: Simulator) -> None:
        super().__init__(inner)
        self._rows: list[Mapping[str, Rows]] = []
        self._actions: list[Mapping[str, Actions]] = []
        self._room = _MOST_ROWS

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        if self._room > 0 and worlds[0] == 0:
            self._seed, self._start = seeds[:1], take(start or {}, slice(1))
        return self._keep(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        if self._room > 0:
            first = {role: _first_actions(each) for role, each in actions.items()}
            self._actions.append({role: each for role, each in first.items() if len(each.world)})
        return self._keep(self.inner.step(actions))

    def simulator_repeats(self) -> bool:
        """Whether the same seed and the same actions give the same rows."""
        for step, expected in enumerate(self._rows):
            if step:
                frame = self.inner.step(self._actions[step - 1])
            else:
                frame = self.inner.reset(_WORLD, self._seed, self._start)
            if frame.state[0] == LOST:
                break
            found = _first_rows(frame)
            if found.keys() != expected.keys() or not all(
                _same(self._told(role, found[role]), self._told(role, rows), _SIMULATOR_ROUNDING)
                for role, rows in expected.items()
            ):
                return False
        return True

    def controller_repeats(self, controller: Controller) -> bool:
        """Whether the same rows get the same actions."""
        controller.begin(_WORLD, self._seed)
        for rows, actions in zip(self._rows, self._actions, strict=False):
            for role, expected in actions.items():
                fields = self.spec.roles[role].action
                try:
                    answer = controller.act(role, rows[role].deciding())
                    found = checked_actions(fields, answer, expected.world)
                except SimulatorError:
                    return False
                if not _same(found, expected.values, _CONTROLLER_ROUNDING):
                    return False
        return True

    def _keep(self, frame: Frame) -> Frame:
        if self._room > 0 and frame.worlds[0] == 0:
            if frame.state[0] != LOST:
                self._rows.append(_first_rows(frame))
                self._room -= sum(map(len, self._rows[-1].values()))
            if frame.state[0] != RUNNING:
                self._room = 0
        return frame

    def _told(self, role: str, rows: Rows) -> Values:
        """A Set counts by its size, since its spare slots may hold anything."""
        observed = {f"seen {n}": rows.observation[n] for n in self.spec.roles[role].observation}
        return {"agent": rows.agent, "status": rows.status, "reward": rows.reward, **observed}


def _first_actions(actions: Actions) -> Actions:
    first = np.arange(np.searchsorted(actions.world, 1))
    return Actions(actions.world[first], actions.agent[first], take(actions.values, first))


def _first_rows(frame: Frame) -> Mapping[str, Rows]:
    counts = {role: np.searchsorted(rows.world, 1) for role, rows in frame.rows.items()}
    return {role: frame.rows[role].take(np.arange(n)) for role, n in counts.items() if n}


def _same(found: Values, expected: Values, tolerance: float) -> bool:
    return all(
        np.array_equal(found[name], each)
        or (
            found[name].shape == each.shape and np.allclose(found[name], each, tolerance, tolerance)
        )
        for name, each in expected.items()
    )
