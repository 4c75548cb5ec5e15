"""Gives a source's fields, and parts of them, the names that a task's `of` asks for."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simhitch.contract import (
    TRUE,
    Actions,
    Array,
    Choice,
    Column,
    Controller,
    Frame,
    InputError,
    Reference,
    Role,
    Rows,
    Set,
    Simulator,
    Spec,
    Values,
    unknown,
)
from simhitch.encoding.checks import checked
from simhitch.modelling.layout import without_named_setpoint
from simhitch.modelling.values import at
from simhitch.stepping.boundary import Wrapper
from simhitch.tasks.entries import Line
from simhitch.tasks.file import Task


def readable(spec: Spec) -> dict[str, Column]:
    """All that a task may observe of a source."""
    observed = {
        name: field
        for role in spec.roles.values()
        for name, field in role.observation.items()
        if not isinstance(field, Set)
    }
    return {**spec.metrics, **spec.uncertain, **spec.hidden, **observed}


def renamed(source: Simulator, task: Task) -> Simulator:
    """The source itself, if the task needs no name that it lacks."""
    wrapper = Renamed(source, task)
    return wrapper if wrapper.changes_anything else source


class Renamed(Wrapper):
    """New observed fields join the source's own; new actions and starts replace theirs.

    A signal that drives none of the source's actions becomes an action that goes nowhere.
    """

    def __init__(self, inner: Simulator, task: Task) -> None:
        super().__init__(inner)
        source, roles = inner.spec, inner.spec.roles.values()
        self._readable = readable(source)
        self._observed = {name for role in roles for name in role.observation}
        actions = {name: field for role in roles for name, field in role.action.items()}
        self._reads = _references(
            {
                name: line
                for name, line in task.observation.items()
                if line.of or name in self._readable.keys() - self._observed
            },
            self._readable,
            "observation field",
        )
        lines = {name: e for name, e in task.action.items() if e.of or name in actions}
        self._writes = _references(lines, actions, "action field")
        self._unused = {
            name: line.refine()
            for name, line in task.action.items()
            if line.signal and name not in lines
        }
        self._changes_actions = bool(self._unused) or any(line.of for line in lines.values())
        if self._changes_actions:
            _check_covered(self._writes, actions)
        lines = {name: line for name, line in task.start.items() if line.of}
        self._starts = _references(lines, source.start, "start field")
        for name, each in self._starts.items():
            if each.index:
                raise InputError(f"{lines[name].place}: it must be all of {each.name!r}")
        replaced = {each.name for each in self._starts.values()}
        self.changes_anything = bool(self._reads or self._changes_actions or self._starts)
        self.spec = dataclasses.replace(
            source,
            roles={name: self._role(role) for name, role in source.roles.items()},
            start={name: each for name, each in source.start.items() if name not in replaced}
            | {name: source.start[each.name] for name, each in self._starts.items()},
        )

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        own = {self._starts.get(n, Reference(n)).name: each for n, each in (start or {}).items()}
        return self._presented(self.inner.reset(worlds, seeds, own or None))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        if self._changes_actions:
            actions = {role: self._assembled(role, each) for role, each in actions.items()}
        return self._presented(self.inner.step(actions))

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {} if self._changes_actions else self.inner.baselines()

    def _role(self, own: Role) -> Role:
        others = self._observed - own.observation.keys()
        fields: dict[str, Any] = {**self._readable, **own.observation}
        observation = dict(own.observation)
        for name, each in self._reads.items():
            if each.name not in others:
                part = each.field(fields)
                observation[name] = without_named_setpoint(part) if each.index else part
        if not self._changes_actions:
            return Role(observation, own.action)
        written = {n: each for n, each in self._writes.items() if each.name in own.action}
        replaced = {each.name for each in written.values()}
        action = {name: each for name, each in own.action.items() if name not in replaced}
        action |= {name: each.field(own.action) for name, each in written.items()}
        return Role(observation, action | self._unused)

    def _assembled(self, role: str, given: Actions) -> Actions:
        fields = self.inner.spec.roles[role].action
        values = {n: np.zeros((len(given.world), *f.shape), f.dtype) for n, f in fields.items()}
        for name, value in given.values.items():
            if name not in self._unused:
                part = self._writes[name]
                values[part.name][:, *part.index] = value
        return Actions(given.world, given.agent, values)

    def _presented(self, frame: Frame) -> Frame:
        rows = {role: self._rows(role, each, frame) for role, each in frame.rows.items() if each}
        return Frame(rows, frame.worlds, frame.state, frame.time, frame.metrics)

    def _rows(self, role: str, rows: Rows, frame: Frame) -> Rows:
        observation, hints = dict(rows.observation), dict(rows.hints)
        wholes: dict[str, Array] = {}
        for name, part in self._reads.items():
            if name in self.spec.roles[role].observation:
                if part.name not in wholes:
                    wholes[part.name] = self._whole(role, part.name, rows, frame)
                observation[name] = part.read(wholes)
                if TRUE + part.name in rows.hints:
                    hints[TRUE + name] = rows.hints[TRUE + part.name][:, *part.index]
        allowed = self._masks(role, rows.allowed) if self._changes_actions else rows.allowed
        return Rows(rows.world, rows.agent, rows.status, rows.reward, observation, allowed, hints)

    def _whole(self, role: str, name: str, rows: Rows, frame: Frame) -> Array:
        """Only its shape is checked here, since the task may not use all of its entries."""
        if name in rows.observation or name in rows.hints:
            value = (rows.observation if name in rows.observation else rows.hints)[name]
        else:
            value = np.asarray(frame.metrics[name])[np.searchsorted(frame.worlds, rows.world)]
        field = self.inner.spec.roles[role].columns.get(name) or self._readable[name]
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.empty(0)
        fits = array.shape == (len(rows), *field.shape)
        return array if fits else checked(name, field, value, rows.world)

    def _masks(self, role: str, allowed: Values) -> Values:
        masks = {}
        for name, part in self._writes.items():
            field = self.inner.spec.roles[role].action.get(part.name)
            if part.name in allowed and isinstance(field, Choice):
                each = np.split(np.asarray(allowed[part.name]), np.cumsum(field.counts)[:-1], 1)
                masks[name] = np.hstack([each[e] for e in part.elements(field.shape).ravel()])
        return masks


def _references(
    lines: Mapping[str, Line], fields: Mapping[str, Column], what: str
) -> dict[str, Reference]:
    references = {}
    for name, line in lines.items():
        with at(line.place):
            references[name] = part = Reference.parse(line.of or name, fields)
            if part.name not in fields:
                raise unknown(what, part.name, fields)
            part.field(fields)
    return references


def _check_covered(writes: Mapping[str, Reference], fields: Mapping[str, Column]) -> None:
    """Each entry of an action that is set in parts must be set exactly once."""
    for whole in dict.fromkeys(part.name for part in writes.values()):
        shape = fields[whole].shape
        setters = np.full(shape, "", object)
        for name, part in writes.items():
            if part.name == whole:
                if taken := next(filter(None, np.ravel(setters[part.index])), None):
                    raise InputError(f"[action] {taken} and {name} both set a part of {whole!r}")
                setters[part.index] = name
        if (setters == "").any():
            entry = f"{whole}{np.argwhere(setters == '')[0].tolist()}"
            raise InputError(
                f"[action] leaves out {entry}; list it, or hold it still as in"
                f' spare = {{ of = "{entry}", value = 0 }}'
            )
