"""The guard around every simulator: no unchecked value goes in or comes out."""

import copy
from collections.abc import Callable, Mapping, Sequence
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
from simhitch.encoding.checks import checked, checked_actions, checked_all, checked_reward, least
from simhitch.stepping.waiting import Waiting, WaitingAlone, whole_numbers, world_numbers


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


def innermost(simulator: Simulator) -> Simulator:
    return innermost(simulator.inner) if isinstance(simulator, Wrapper) else simulator


class Copying(Wrapper):
    """Copies each frame, since a user's own simulator may fill the same arrays anew."""

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        return _copied(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        return _copied(self.inner.step(actions))

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        if type(self.inner).step_and_reset is Simulator.step_and_reset:
            return super().step_and_reset(actions, worlds, seeds)
        return list(map(_copied, self.inner.step_and_reset(actions, worlds, seeds)))


def copying(simulator: Simulator) -> Simulator:
    """Our own simulators keep the rule that a frame owns its arrays, and are spared the cost."""
    return simulator if type(simulator).__module__.startswith("simhitch.") else Copying(simulator)


def _copied(frame: Frame) -> Frame:
    return Frame(*(_deep(getattr(frame, name)) for name in frame.__slots__))


def _deep(value: Any) -> Any:
    if isinstance(value, Rows):
        return Rows(*(_deep(getattr(value, name)) for name in value.__slots__))
    if isinstance(value, Mapping):
        return {name: _deep(each) for name, each in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else copy.deepcopy(value)


class Checked(Wrapper):
    """Checks every value both ways, and adds the simulator, step and seed to each error."""

    def __init__(self, inner: Simulator) -> None:
        super().__init__(inner)
        self._seeds = np.zeros(self.worlds, np.int64)
        # Their sum is the frames of each world's episode so far. Most frames are of all worlds.
        self._frames, self._whole_frames = np.zeros(self.worlds, np.int64), 0
        kind = WaitingAlone if self.spec.agent_count == 1 else Waiting
        self._waiting = kind(self.spec.roles, self.worlds)

    def reset(
        self, worlds: ArrayLike, seeds: ArrayLike, start: Mapping[str, Any] | None = None
    ) -> Frame:
        worlds, seeds = self._begin(worlds, seeds)
        try:
            fixed = self._checked_start(start, worlds) if start else None
            return self._enter(self.inner.reset(worlds, seeds, fixed))
        except SimulatorError as error:
            self._locate(error)
            raise

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        try:
            return self._enter(self.inner.step(self._checked_actions(actions)))
        except SimulatorError as error:
            self._locate(error)
            raise

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        try:
            given = self._checked_actions(actions)
            worlds, seeds = self._begin(worlds, seeds)
            return [self._enter(each) for each in self.inner.step_and_reset(given, worlds, seeds)]
        except SimulatorError as error:
            self._locate(error)
            raise

    def _begin(self, worlds: ArrayLike, seeds: ArrayLike) -> tuple[Array, Array]:
        worlds, seeds = world_numbers(worlds, self.worlds), np.asarray(seeds)
        if np.count_nonzero(worlds[1:] <= worlds[:-1]):
            raise InputError(f"worlds must be given in ascending order, not {worlds}")
        if seeds.shape != worlds.shape or seeds.dtype.kind not in "iu" or least(seeds) < 0:
            raise InputError(f"give each world one whole, non-negative seed, not {seeds}")
        self._seeds[worlds], self._frames[worlds] = seeds, -self._whole_frames
        return worlds, seeds.astype(np.int64)

    def _checked_actions(self, actions: Mapping[str, Actions]) -> Mapping[str, Actions]:
        given = {}
        for role, each in actions.items():
            if role not in self.spec.roles:
                raise unknown("role", role, self.spec.roles)
            if len(each.world):
                world, agent = whole_numbers(each.world), whole_numbers(each.agent)
                given[role] = Actions(world, agent, each.values)
        self._waiting.check(given)
        for role, each in given.items():
            each.values = checked_actions(self.spec.roles[role].action, each.values, each.world)
        return given

    def _checked_start(self, start: Mapping[str, Any], worlds: Array) -> Values:
        fields = self.spec.start
        for name in start.keys() - fields.keys():
            raise unknown("start field", name, fields)
        return {name: checked(name, fields[name], value, worlds) for name, value in start.items()}

    def _enter(self, frame: Frame) -> Frame:
        rows, metrics = {}, frame.metrics
        for role, each in frame.rows.items():
            if len(each.world):
                rows[role] = _checked_rows(self.spec.roles[role], each)
        # Only a supervisor loses worlds, and it has checked the rest.
        if self.spec.metrics and not has_losses(frame.state):
            metrics = checked_all(self.spec.metrics, metrics, frame.worlds, "metrics")
        frame = Frame(rows, frame.worlds, frame.state, frame.time, metrics)
        if len(frame.worlds) == self.worlds:
            self._whole_frames += 1
        else:
            self._frames[frame.worlds] += 1
        self._waiting.enter(frame)
        return frame

    def _locate(self, error: SimulatorError) -> None:
        error.simulator = self.spec.name
        if error.world is not None:
            error.step = int(self._frames[error.world]) + self._whole_frames
            error.seed = int(self._seeds[error.world])


def has_losses(state: Array) -> bool:
    return LOST in state.tobytes()  # five times as fast as a comparison


def _checked_rows(role: Role, rows: Rows) -> Rows:
    return Rows(
        rows.world,
        rows.agent,
        rows.status,
        checked_reward(rows.reward, rows.world),
        checked_all(role.columns, rows.observation, rows.world, "observation"),
        {name: _checked_mask(role, name, rows) for name in rows.allowed} if rows.allowed else {},
        rows.hints,
    )


def _checked_mask(role: Role, name: str, rows: Rows) -> Array:
    field, mask = role.action.get(name), rows.allowed[name]
    if not isinstance(field, Choice):
        raise SimulatorError("has a mask, but is not a Choice action", field=name)
    shape = len(rows), field.alternatives
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == shape):
        mask = checked(f"mask of {name}", Real(shape=shape[1:]), mask, rows.world).astype(bool)
    if not field.shape and np.count_nonzero(mask[:, 0]) == len(mask):
        return mask
    possible = np.logical_or.reduceat(mask, np.cumsum(field.counts) - field.counts, axis=1)
    stuck = ~possible.all(axis=1) & (rows.status == 0)
    if stuck.any():
        world = int(rows.world[stuck.argmax()])
        raise SimulatorError("has a mask that allows nothing", field=name, world=world)
    return mask
