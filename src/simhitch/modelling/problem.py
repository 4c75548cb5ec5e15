"""A control problem, and the one wrapper that poses it on a plant: a `Model` or a task's source."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from simhitch.contract import (
    APPLIED,
    TERMINATED,
    TRUE,
    Actions,
    Array,
    Column,
    Controller,
    Field,
    Frame,
    InputError,
    Limit,
    Reference,
    Role,
    Rows,
    SampleTime,
    Simulator,
    Spec,
    Values,
    limit_rate,
)
from simhitch.encoding.checks import checked
from simhitch.modelling.per_world import PerWorld
from simhitch.modelling.sensors import Readings, Sensor
from simhitch.modelling.signals import Signal, Steps, draw, keys_of
from simhitch.modelling.tracking import TrackingReward
from simhitch.modelling.values import at, at_rest
from simhitch.stepping.boundary import Wrapper

_STEPS = SampleTime(1, "steps")


@dataclass(frozen=True)
class Problem:
    """What is declared over a plant. The plant reports true values, hidden ones included, and takes
    each signal as an action and each uncertain parameter as a start.
    """

    observation: Mapping[str, Field]
    hidden: Mapping[str, Column] = field(default_factory=dict)
    uncertain: Mapping[str, Column] = field(default_factory=dict)
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    signals: Mapping[str, Signal] = field(default_factory=dict)
    limits: Mapping[str, Limit] = field(default_factory=dict)
    sample_time: SampleTime | None = None
    tracking: bool = False
    """Whether the tracking reward replaces the plant's."""
    measures: Mapping[str, str] = field(default_factory=dict)
    """For observed fields, the references to what they measure."""

    def posed_on(self, plant: Simulator) -> Simulator:
        """The plant itself, if nothing is declared that it does not do already."""
        is_plain = self == Problem(self.observation, measures=self.measures) and not any(
            role.rate_limited for role in plant.spec.roles.values()
        )
        return plant if is_plain else ControlProblem(plant, self)

    def spec(self, plant: Spec) -> Spec:
        if plant.agent_count != 1:
            raise InputError(
                f"{plant.name} has several agents; sensors, signals, hidden fields, limits and the"
                " tracking reward need a source with one"
            )
        ((name, own),) = plant.roles.items()
        role = Role(
            self.observation, {n: f for n, f in own.action.items() if n not in self.signals}
        )
        # A signal is a start if there is a first value to fix.
        stepped = {n: own.action[n] for n, each in self.signals.items() if isinstance(each, Steps)}
        starts = {n: each for n, each in plant.start.items() if n not in self.signals}
        fields = {**role.action, **self.uncertain, **self.hidden, **role.columns}
        return dataclasses.replace(
            plant,
            roles={name: role},
            has_reward=plant.has_reward or self.tracking,
            start={**starts, **self.uncertain, **stepped},
            sample_time=self.sample_time or plant.sample_time,
            hidden={**plant.hidden, **self.hidden},
            uncertain={**plant.uncertain, **self.uncertain},
            limits={
                **plant.limits,
                **{name: self._placed(name, {**plant.hidden, **fields}) for name in self.limits},
            },
        )

    def _placed(self, name: str, fields: Mapping[str, Column]) -> Limit:
        """A limit of something that a sensor measures becomes one of that sensor's true value."""
        limit = self.limits[name]
        with at(f"the limit {name!r}"):
            limited = Reference.parse(limit.of, fields)
            limited.field(fields)
        shape = fields[limited.name].shape
        wanted = limited.elements(shape).ravel().tolist()
        for sensor, text in self.measures.items():
            if (measured := Reference.parse(text, fields)).name == limited.name:
                places = measured.elements(shape)
                if places.ravel().tolist() == wanted:
                    return dataclasses.replace(limit, of=sensor)
                if len(wanted) == 1 and wanted[0] in places:
                    return dataclasses.replace(
                        limit, of=f"{sensor}{np.argwhere(places == wanted[0])[0].tolist()}"
                    )
        return limit


class ControlProblem(Wrapper):
    """Limits the rate of actions and adds the signals; then reads the sensors."""

    def __init__(self, plant: Simulator, problem: Problem) -> None:
        super().__init__(plant)
        self.spec = spec = problem.spec(plant.spec)
        self._problem = problem
        ((self._name, self._role),) = spec.roles.items()
        self._plant_role = plant.spec.roles[self._name]
        self._clock = spec.sample_time or _STEPS
        self._signals, self._sensors = {}, {}
        for name, signal in problem.signals.items():
            with at(f"the signal of {name!r}"):
                driven = self._plant_role.action[name]
                self._signals[name] = signal.sampler(name, driven, self._clock, spec.horizon)
        for name, sensor in problem.sensors.items():
            with at(f"the sensor {name!r}"):
                self._sensors[name] = Readings(
                    sensor, problem.observation[name], spec.dt, self.worlds
                )
        self._tracking = TrackingReward(self._role, self.worlds) if problem.tracking else None
        limited = {
            Reference.parse(each.of, self._role.action).name for each in spec.limits.values()
        }
        self._reported = [
            n for n in self._role.action if n in self._role.rate_limited or n in limited
        ]

        self._steps = np.zeros(self.worlds, np.int64)
        self._keys = {n: np.zeros(self.worlds, np.uint64) for n in (*self._signals, *self._sensors)}
        # Each action as it was last applied, and each signal as it is due.
        self._inputs = PerWorld(self.worlds, self._plant_role.action)
        self._uncertain = PerWorld(self.worlds, problem.uncertain)
        self._at_rest = at_rest(self._role.action)

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        start = dict(start or {})
        self._steps[worlds] = 0
        for name, keys in self._keys.items():
            keys[worlds] = keys_of(name, seeds)
        for name, value in self._at_rest.items():
            self._inputs.put(name, worlds, value)
        for name, each in self._problem.uncertain.items():
            if name not in start:
                start[name] = draw(name, each, seeds)
            self._uncertain.put(name, worlds, start[name])
        for name, sample in self._signals.items():
            value = (
                start.pop(name) if name in start else sample(self._keys[name][worlds], 0 * worlds)
            )
            self._inputs.put(name, worlds, value)
        for name in self._signals.keys() & self.inner.spec.start.keys():
            start[name] = self._inputs.get(name, worlds)
        return self._presented(self.inner.reset(worlds, seeds, start or None), None)

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        given = actions[self._name]
        worlds, last = given.world, self._inputs.take(given.world)
        applied = last | {name: np.asfortranarray(each) for name, each in given.values.items()}
        for name, each in self._role.rate_limited.items():
            applied[name] = limit_rate(each, applied[name], last[name], self.spec.dt)
        for name in given.values:
            self._inputs.put(name, worlds, applied[name])
        if self._tracking:
            self._tracking.note_moves(worlds, last, applied)
        frame = self.inner.step({self._name: Actions(worlds, given.agent, applied)})
        self._steps[worlds] += 1
        self._update_signals(worlds)
        return self._presented(frame, self._tracking)

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        """The plant's, as long as they can see and set all that they are used to."""
        return self.inner.baselines() if has_same_names(self._role, self._plant_role) else {}

    def _update_signals(self, worlds: Array) -> None:
        for name, sample in self._signals.items():
            due = worlds[self._problem.signals[name].changes(self._steps[worlds], self._clock)]
            if len(due):
                self._inputs.put(name, due, sample(self._keys[name][due], self._steps[due]))

    def _presented(self, frame: Frame, tracking: TrackingReward | None) -> Frame:
        rows = {name: self._rows(each, tracking) for name, each in frame.rows.items() if len(each)}
        time = self._steps[frame.worlds] * self.spec.dt if self._problem.sample_time else frame.time
        return Frame(rows, frame.worlds, frame.state, time, frame.metrics)

    def _rows(self, rows: Rows, tracking: TrackingReward | None) -> Rows:
        worlds, step = rows.world, self._steps[rows.world]
        given = {
            name: checked(name, each, rows.observation[name], worlds)
            for name, each in self._plant_role.columns.items()
        } | {name: self._inputs.get(name, worlds) for name in self._signals}
        # The plant may have sensors of its own.
        true = {name: rows.hints.get(TRUE + name, each) for name, each in given.items()}
        observation = {name: given[name] for name in self._role.columns}
        hints = {**rows.hints, **self._uncertain.take(worlds)}
        hints |= {name: true[name] for name in self._problem.hidden}
        for name in self._reported:
            hints.setdefault(APPLIED + name, self._inputs.get(name, worlds))
        for name, read in self._sensors.items():
            hints[TRUE + name] = true[name]
            observation[name] = read(given[name], worlds, self._keys[name][worlds], step)
        reward = rows.reward
        if tracking:
            left = np.maximum((self.spec.horizon or 0) - step, 0)
            reward = tracking(worlds, true, np.where(rows.status == TERMINATED, left, 0))
        if self._tracking:
            self._tracking.note_setpoints(worlds, true)
        return Rows(worlds, rows.agent, rows.status, reward, observation, rows.allowed, hints)


def has_same_names(role: Role, other: Role) -> bool:
    return role.columns.keys() == other.columns.keys() and role.action.keys() == other.action.keys()
