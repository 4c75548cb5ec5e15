"""Sorts a task's lines into a plant, which its source runs, and the problem posed on it."""

import dataclasses
from collections.abc import Collection, Mapping

from simhitch.contract import InputError, Limit, Reference, Simulator, Spec, unknown
from simhitch.modelling.layout import check_purpose
from simhitch.modelling.problem import Problem
from simhitch.modelling.values import at
from simhitch.tasks.entries import Line
from simhitch.tasks.file import Task
from simhitch.tasks.fitting import refined
from simhitch.tasks.naming import readable, renamed
from simhitch.tasks.simulator import Tasked

TRACKING = "tracking"
"""As a task's reward, it asks for the tracking reward in place of the source's own."""


def posed(task: Task, source: Simulator) -> Simulator:
    spec = source.spec
    task = _with_limited_fields(_with_own_names(task.for_actions(_actions(spec))), spec)
    is_tracking = _is_tracking(task, spec)
    if is_tracking:
        task = dataclasses.replace(task, reward=None)
    if task.state or task.signals:
        task = _written_out(task, spec)
    plant_task = _of_plant(task, spec)
    plant = Tasked(renamed(source, plant_task), plant_task)
    return _problem(task, plant.spec, is_tracking).posed_on(plant)


def _with_own_names(task: Task) -> Task:
    """A set point or a limit may name a field as its `of` does."""
    lines = {**task.action, **task.state, **task.observation}
    names = {e.of: name for name, e in lines.items() if e.of and e.of not in lines}
    return dataclasses.replace(
        task,
        observation={
            name: dataclasses.replace(line, setpoint=names.get(line.setpoint, line.setpoint))
            if isinstance(line.setpoint, str)
            else line
            for name, line in task.observation.items()
        },
        limits={
            n: dataclasses.replace(e, of=names.get(e.of, e.of)) for n, e in task.limits.items()
        },
    )


def _with_limited_fields(task: Task, source: Spec) -> Task:
    """What has a limit, and would not be reported, becomes a hidden state."""
    roles, offered = source.roles.values(), readable(source)
    reported = [
        *(task.observation or (name for role in roles for name in role.observation)),
        *(task.action or (name for role in roles for name in role.action)),
        *(*task.state, *task.uncertain, *source.hidden, *source.uncertain),
    ]
    state = dict(task.state)
    limits: Mapping[str, Limit] = {**source.limits, **task.limits}
    for name, limit in limits.items():
        with at(place := f"[limits] {name}"):
            limited = Reference.parse(limit.of, [*reported, *offered]).name
            if limited in offered and limited not in reported:
                state[limit.of] = Line(of=limit.of, place=place)
            elif limited not in reported and name in task.limits:
                raise unknown("field", limited, [*reported, *offered])
    return dataclasses.replace(task, state=state)


def _is_tracking(task: Task, source: Spec) -> bool:
    if task.reward:
        fields = [*readable(source), *task.observation, *task.state, *task.action]
        return task.reward.given == TRACKING and TRACKING not in fields
    # A source's own reward knows nothing of a set point that never reaches it.
    unheard = task.signals.keys() - _driven(task, source).keys()
    return not source.has_reward or any(
        isinstance(line.setpoint, str) and Reference.parse(line.setpoint, unheard).name in unheard
        for line in task.observation.values()
    )


def _driven(task: Task, source: Spec) -> dict[str, str]:
    """For the signals that drive one of the source's actions, its name."""
    actions = _actions(source)
    return {
        name: Reference.parse(line.of or name, actions).name
        for name, line in task.signals.items()
        if line.of or name in actions or name in task.action
    }


def _actions(source: Spec) -> Collection[str]:
    return [name for role in source.roles.values() for name in role.action]


def _written_out(task: Task, source: Spec) -> Task:
    """With a line for each field, and each signal among the observed fields or the states."""
    driven = _driven(task, source)
    observed = [name for role in source.roles.values() for name in role.observation]
    for name, line in task.signals.items():
        with at(line.place):
            if name in driven and driven[name] not in _actions(source):
                raise unknown("action field", driven[name], _actions(source))
            if name not in driven and name in observed:
                raise InputError("the source sets it, so it cannot follow a signal")
            if name not in driven and name in task.state and not task.formulas:
                raise InputError(f"nothing reads it: {unknown('action', name, _actions(source))}")
    observation = task.observation or {n: Line() for n in observed if n not in task.state}
    action = task.action or {n: Line() for n in _actions(source) if n not in driven.values()}
    unseen = {name: e for name, e in action.items() if e.signal and name not in observation}
    return dataclasses.replace(
        task, observation=observation, state={**unseen, **task.state}, action=action
    )


def _of_plant(task: Task, source: Spec) -> Task:
    """The plant reports the hidden states too, and takes each signal as an action."""
    signals = task.signals

    def plain(line: Line) -> Line:
        names_one = isinstance(line.setpoint, str)
        return dataclasses.replace(line, setpoint=None) if signals and names_one else line

    outputs = {**task.observation, **task.state}
    starts = {
        name: Line(of=own)
        for name, own in _driven(task, source).items()
        if own in source.start and (signals[name].of or name) == own
    }
    return dataclasses.replace(
        task,
        observation={name: plain(line) for name, line in outputs.items() if name not in signals},
        action={name: plain(line) for name, line in {**task.action, **signals}.items()},
        start={**starts, **task.start, **task.uncertain},
    )


def _problem(task: Task, plant: Spec, is_tracking: bool) -> Problem:
    role = next(iter(plant.roles.values()))
    fields = {**role.observation, **{name: role.action[name] for name in task.signals}}
    observation = refined(task.observation, fields) or role.observation
    sensors = {}
    for name, line in task.observation.items():
        if not line.sensor.is_ideal:
            sensors[name] = line.sensor
            with at(line.place):
                line.sensor.check(observation.get(name) or line.refine())
    for name, line in task.uncertain.items():
        with at(line.place):
            check_purpose("uncertain", plant.start[name])
    return Problem(
        observation,
        refined(task.state, fields),
        {name: plant.start[name] for name in task.uncertain},
        sensors,
        {name: line.signal for name, line in task.signals.items() if line.signal},
        task.limits,
        tracking=is_tracking,
    )
