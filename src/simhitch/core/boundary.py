"""The guard around every simulator: no unchecked value goes in or comes out."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simhitch.contract import (
    LOST,
    Actions,
    Array,
    Choice,
    Controller,
    Frame,
    InputError,
    Picture,
    Real,
    Role,
    Rows,
    Simulator,
    SimulatorError,
    Values,
    unknown,
)
from simhitch.core.values import checked, checked_actions, checked_all

_NUMBER = Real()
_ONE_AGENT = 2.0**32  # in a tally: more than any agent's number


class Wrapper(Simulator):
    """Passes every call to another simulator. Subclasses change what they need to."""

    def __init__(self, inner: Simulator) -> None:
        self.inner = inner
        self.spec = inner.spec
        self.worlds = inner.worlds

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        return self.inner.reset(worlds, seeds, start)

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        return self.inner.step(actions)

    def close(self) -> None:
        self.inner.close()

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return self.inner.baselines()

    def render(self, world: int) -> Array | None:
        return self.inner.render(world)

    def scene(self, world: int) -> Values:
        return self.inner.scene(world)

    def illustrate(self, scenes: Sequence[Values]) -> Sequence[Picture]:
        return self.inner.illustrate(scenes)


class Checked(Wrapper):
    """Checks every value both ways, and adds the simulator, step and seed to each error.

    It also refuses actions for agents that are not deciding, so a kernel may trust its indices.
    """

    def __init__(self, inner: Simulator) -> None:
        super().__init__(inner)
        self._seeds = np.zeros(self.worlds, np.int64)
        self._steps = np.zeros(self.worlds, np.int64)
        # For each role, the tally of the agents that must decide.
        self._due = {role: np.zeros(self.worlds) for role in self.spec.roles}

    def reset(
        self, worlds: ArrayLike, seeds: ArrayLike, start: Mapping[str, Any] | None = None
    ) -> Frame:
        worlds, seeds = self._world_numbers(worlds), np.asarray(seeds)
        if np.count_nonzero(worlds[1:] <= worlds[:-1]):
            raise InputError(f"worlds must be given in ascending order, not {worlds}")
        if seeds.shape != worlds.shape or seeds.dtype.kind not in "iu" or seeds[seeds.argmin()] < 0:
            raise InputError(f"give each world one whole, non-negative seed, not {seeds}")
        self._seeds[worlds] = seeds
        self._steps[worlds] = 0
        try:
            fixed = self._checked_start(start, worlds) if start else None
            return self._checked_frame(self.inner.reset(worlds, self._seeds[worlds], fixed))
        except SimulatorError as error:
            self._locate(error)
            raise

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        for role in actions.keys() - self.spec.roles.keys():
            raise unknown("role", role, self.spec.roles)
        given = {
            role: Actions(self._world_numbers(each.world), np.asarray(each.agent), each.values)
            for role, each in actions.items()
            if len(each.world)
        }
        addressed = self._addressed(given)
        self._steps += addressed
        try:
            for role, each in given.items():
                values = checked_actions(self.spec.roles[role].action, each.values, each.world)
                given[role] = Actions(each.world, each.agent, values)
            return self._checked_frame(self.inner.step(given))
        except SimulatorError as error:
            self._locate(error)
            raise

    def _world_numbers(self, worlds: ArrayLike) -> Array:
        numbers = np.asarray(worlds)
        is_list = numbers.ndim == 1 and numbers.size > 0 and numbers.dtype.kind in "iu"
        if (
            not is_list
            or not 0 <= numbers[numbers.argmin()] <= numbers[numbers.argmax()] < self.worlds
        ):
            raise InputError(f"worlds must be numbers from 0 to {self.worlds - 1}, not {numbers}")
        return numbers.astype(np.int64, copy=False)

    def _tally(self, world: Array, agent: Array) -> Array:
        """For each world, one number that holds how many agents there are and which."""
        return np.bincount(world, agent + _ONE_AGENT, self.worlds)

    def _addressed(self, actions: Mapping[str, Actions]) -> Array:
        """Whether each world is addressed, once it is certain that each is answered in full."""
        if not actions:
            raise InputError("step() was given no actions")
        tallies = {role: self._tally(each.world, each.agent) for role, each in actions.items()}
        addressed: Array = reduce(np.add, tallies.values()).astype(bool)
        for role, due in self._due.items():
            wrong = (due != tallies.get(role, 0)) & addressed
            if np.count_nonzero(wrong):
                world = int(wrong.argmax())
                if not any(each[world] for each in self._due.values()):
                    raise InputError(f"world {world} has no episode running; reset it first")
                raise InputError(
                    f"world {world} needs one action for each of its {due[world] // _ONE_AGENT:.0f}"
                    f" deciding agents of role {role!r}, and none for any other"
                )
        return addressed

    def _checked_start(self, start: Mapping[str, Any], worlds: Array) -> Values:
        fields = self.spec.start
        for name in start.keys() - fields.keys():
            raise unknown("start field", name, fields)
        return {name: checked(name, fields[name], value, worlds) for name, value in start.items()}

    def _checked_frame(self, frame: Frame) -> Frame:
        rows = {
            role: _checked_rows(self.spec.roles[role], each)
            for role, each in frame.rows.items()
            if len(each)
        }
        for role, due in self._due.items():
            due[frame.worlds] = 0
            if role in rows:
                deciding = rows[role].status == 0
                due += self._tally(rows[role].world[deciding], rows[role].agent[deciding])
        return Frame(rows, frame.worlds, frame.state, frame.time, self._checked_metrics(frame))

    def _checked_metrics(self, frame: Frame) -> Values:
        if not self.spec.metrics or (frame.state == LOST).any():
            return frame.metrics  # only a supervisor loses worlds, and it has checked the rest
        return checked_all(self.spec.metrics, frame.metrics, frame.worlds, "metrics")

    def _locate(self, error: SimulatorError) -> None:
        error.simulator = self.spec.name
        if error.world is not None:
            error.step = int(self._steps[error.world])
            error.seed = int(self._seeds[error.world])


def _checked_rows(role: Role, rows: Rows) -> Rows:
    return Rows(
        rows.world,
        rows.agent,
        rows.status,
        checked("reward", _NUMBER, rows.reward, rows.world),
        checked_all(role.columns, rows.observation, rows.world, "observation"),
        {name: _checked_mask(role, name, rows) for name in rows.allowed},
        rows.hints,
    )


def _checked_mask(role: Role, name: str, rows: Rows) -> Array:
    field = role.action.get(name)
    if not isinstance(field, Choice):
        raise SimulatorError("has a mask, but is not a Choice action", field=name)
    entries = Real(shape=(int(field.counts.sum()),))
    mask = checked(f"mask of {name}", entries, rows.allowed[name], rows.world).astype(bool)
    possible = np.logical_or.reduceat(mask, np.cumsum(field.counts) - field.counts, axis=1)
    stuck = ~possible.all(axis=1) & (rows.status == 0)
    if stuck.any():
        world = int(rows.world[stuck.argmax()])
        raise SimulatorError("has a mask that allows nothing", field=name, world=world)
    return mask
