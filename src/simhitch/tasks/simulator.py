"""A source as a task file presents it."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from simhitch.contract import (
    DECIDING,
    ENDED,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Column,
    Controller,
    Frame,
    InputError,
    Real,
    Rows,
    Simulator,
    Values,
)
from simhitch.contract.errors import say_mended
from simhitch.encoding.checks import checked, checked_actions, checked_reward
from simhitch.modelling.formula import Formula, Step
from simhitch.modelling.values import at, constant
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.ledger import Ledger, Transitions
from simhitch.tasks.entries import Line
from simhitch.tasks.file import Task
from simhitch.tasks.fitting import fitted_spec
from simhitch.tasks.starts import Starts

_PLAIN = Line()


class Tasked(Wrapper):
    def __init__(self, inner: Simulator, task: Task) -> None:
        super().__init__(inner)
        self.spec = fitted_spec(task, inner.spec)
        self._task = task
        self._starts = Starts(task.start, self.spec.start)
        self._held = {role: self._held_actions(role) for role in self.spec.roles}
        self._steps = np.zeros(self.worlds, np.int64)
        self._formulas = task.formulas
        # What each agent last saw and did, until its next row.
        self._seen, self._done = Ledger(self.worlds), Ledger(self.worlds)
        # A source need not keep a metric up to date unless it is asked for by name.
        named = [*(task.metrics or ()), *task.names_read]
        self._readable = [name for name in inner.spec.metrics if name in named]
        for formula in self._formulas:
            self._check_names(formula)
        if task.terminated and not self.spec.simultaneous:
            raise InputError("terminated needs a source whose agents all decide at once")
        if task.horizon and task.horizon != self.spec.horizon:
            cut = f"{task.path}: the source itself ends after {self.spec.horizon} steps"
            say_mended(f"{cut}, before horizon = {task.horizon}")

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        self._steps[worlds] = 0
        self._seen.begin(worlds)
        self._done.begin(worlds)
        start = {**self._starts(seeds), **(start or {})}
        return self._present(self.inner.reset(worlds, seeds, start or None))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        whole = {role: self._completed(role, given) for role, given in actions.items()}
        frame = self.inner.step(whole)
        self._steps[frame.worlds] += 1
        if self._formulas:
            for role, given in whole.items():
                blank = np.zeros(len(given.world))
                rows = Rows(given.world, given.agent, blank, blank, {})
                self._done.decide(role, rows, given.values)
        return self._present(frame)

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        """The source's, as long as they can see and set all that they are used to."""
        is_whole = all(
            role.columns.keys() == own.columns.keys() and role.action.keys() == own.action.keys()
            for role, own in zip(
                self.spec.roles.values(), self.inner.spec.roles.values(), strict=True
            )
        )
        return self.inner.baselines() if is_whole else {}

    def _held_actions(self, role: str) -> dict[str, Array]:
        held = {}
        for name, field in self.inner.spec.roles[role].action.items():
            if name not in self.spec.roles[role].action:
                entry = self._task.action[name]
                with at(entry.place):
                    held[name] = constant(entry.refine(field), entry.value)
        return held

    def _check_names(self, formula: Formula) -> None:
        source = self.inner.spec
        for role in source.roles.values():
            with at(formula.key):
                formula.sources([*role.columns, *role.action, *source.metrics, "time", "reward"])

    def _completed(self, role: str, given: Actions) -> Actions:
        if self.spec.roles[role].action == self.inner.spec.roles[role].action:
            return given
        values = {
            name: np.broadcast_to(value, (len(given.world), *value.shape))
            for name, value in self._held[role].items()
        } | dict(given.values)
        fields = self.inner.spec.roles[role].action
        return Actions(given.world, given.agent, checked_actions(fields, values, given.world))

    def _present(self, frame: Frame) -> Frame:
        rows = {role: self._read(role, each) for role, each in frame.rows.items() if len(each)}
        is_retimed = self.spec.sample_time != self.inner.spec.sample_time
        time = self._steps[frame.worlds] * self.spec.dt if is_retimed else frame.time
        frame = dataclasses.replace(frame, rows=rows, time=time)
        # For each world, the status that the task gives to agents that would go on.
        ending = np.full(self.worlds, DECIDING, np.int8)
        if self._task.horizon:
            ending[self._steps >= self._task.horizon] = TRUNCATED
        rewards = self._judge(frame, ending) if self._formulas else {}
        is_cut = (frame.state == RUNNING) & (ending[frame.worlds] != DECIDING)
        return Frame(
            {role: self._shown(role, each, rewards, ending) for role, each in rows.items()},
            frame.worlds,
            np.where(is_cut, ENDED, frame.state).astype(np.int8),
            frame.time,
            {name: frame.metrics[name] for name in self.spec.metrics},
        )

    def _read(self, role: str, rows: Rows) -> Rows:
        """Checks the fields that the task lists. What becomes of the others does not matter."""
        listed, observation = self.spec.roles[role].columns, {}
        for name, field in self.inner.spec.roles[role].columns.items():
            column = rows.observation[name]
            if name in listed:
                fill = self._task.observation.get(name, _PLAIN).fill
                column = column if fill is None else _filled(column, listed[name], fill)
                observation[name] = checked(name, listed[name], column, rows.world)
            elif self._formulas:
                observation[name] = _as_array(column, varies=0 in field.shape)
        allowed = {
            name: np.asarray(mask)
            for name, mask in rows.allowed.items()
            if name not in self._held[role]
        }
        reward = (_objectives if self._task.reward else checked_reward)(rows.reward, rows.world)
        return dataclasses.replace(rows, reward=reward, observation=observation, allowed=allowed)

    def _judge(self, frame: Frame, ending: Array) -> dict[str, Array]:
        """The task's rewards, by role. It marks the worlds that the task terminates."""
        task = self._task
        rewards = {role: np.zeros(len(rows)) for role, rows in frame.rows.items()}
        # A ledger cannot add up rewards that are vectors.
        blank = {
            role: dataclasses.replace(frame.rows[role], reward=rewards[role]) for role in rewards
        }
        unpaid = dataclasses.replace(frame, rows=blank)
        seen, done = self._seen.enter(unpaid), self._done.enter(unpaid)
        for role, answered in done.items():
            outcome = answered.outcome
            places = np.searchsorted(frame.rows[role].key, outcome.key)
            step = self._step(frame, answered, seen[role], frame.rows[role].reward[places])
            if task.reward:
                rewards[role][places] = task.reward(step, outcome.world)
            if task.terminated:
                ending[outcome.world[task.terminated(step, outcome.world) != 0]] = TERMINATED
        for role, rows in frame.deciding().items():
            self._seen.decide(role, rows, rows.observation)
        return rewards if task.reward else {}

    def _step(self, frame: Frame, done: Transitions, seen: Transitions, reward: Array) -> Step:
        places = np.searchsorted(frame.worlds, done.outcome.world)
        others = {"time": frame.time[places], "reward": reward}
        others |= {name: np.asarray(frame.metrics[name])[places] for name in self._readable}
        return Step(done.outcome.observation, done.memo, seen.memo, others)

    def _shown(self, role: str, rows: Rows, rewards: Values, ending: Array) -> Rows:
        cut = ending[rows.world]
        return dataclasses.replace(
            rows,
            status=np.where((rows.status == DECIDING) | (cut == TERMINATED), cut, rows.status),
            reward=rewards.get(role, rows.reward),
            observation={name: rows.observation[name] for name in self.spec.roles[role].columns},
        )


def _objectives(rewards: Any, worlds: Array) -> Array:
    """The source's own rewards, which may be vectors. An agent's first is a plain 0 even then."""
    array = _as_array(rewards)
    if array.dtype == object and (vectors := [e for e in array if isinstance(e, np.ndarray)]):
        array = _as_array([0 * vectors[0] if np.array_equal(e, 0) else e for e in array])
    return checked("reward", _numbers(array.shape[1:]), array, worlds)


@cache
def _numbers(shape: tuple[int, ...]) -> Real:
    return Real(shape=shape)


def _filled(value: Any, field: Column, fill: float) -> Any:
    """An infinity becomes the bound on its side, if there is one. The rest becomes `fill`."""
    array = _as_array(value)
    if array.dtype.kind != "f" or array.shape[1:] != field.shape:
        return value
    bounded = np.where(np.isinf(array), array.clip(*field.bounds), array)
    return np.where(np.isfinite(bounded), bounded, fill)


def _as_array(column: Any, varies: bool = False) -> Array:
    """An array of objects if the rows' lengths vary."""
    with suppress(ValueError):
        if not varies:
            return np.asarray(column)
    return np.fromiter(column, object)
