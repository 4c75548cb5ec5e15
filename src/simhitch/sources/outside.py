"""Models made in other tools: what they say of themselves, and what a task file adds."""

import dataclasses
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.contract import (
    Choice,
    Column,
    InputError,
    Integer,
    Real,
    SimulatorError,
    Spec,
    unknown,
)
from simhitch.modelling.values import at, constant
from simhitch.stepping.worlds import Record

MOST_PROCESSES = 256
"""Each world of an outside model is a process."""
ANY_AXES = -1
NO_REWARD = "it has no reward of its own, so each is 0; `simhitch init` drafts a task that adds one"

_OF_NUMBERS = ("low", "high", "unit", "typical", "scale", "setpoint")


@dataclass(frozen=True)
class Entry:
    """What a task file says of one field. None leaves a thing as the source has it."""

    low: Any = None
    high: Any = None
    shape: tuple[int, ...] | None = None
    unit: str | None = None
    typical: Any = None
    scale: Any = None
    setpoint: Any = None
    integer: bool | None = None
    choices: int | tuple[str, ...] | None = None
    first: int | None = None
    fill: float | None = None
    value: Any = None

    def refine(self, field: Column | None = None) -> Column:
        """The source's field, with this entry's additions. With no source, a field of its own."""
        if field is None:
            field = (Integer if self.integer else Real)(shape=self.shape or ())
        if self.shape is not None and self.shape != field.shape:
            raise InputError(f"its shape is {list(field.shape)}, not {list(self.shape)}")
        if self.choices is not None:
            return self._as_choice(self.choices, field)
        given = {key: value for key in _OF_NUMBERS if (value := getattr(self, key)) is not None}
        if isinstance(field, Choice):
            if not given and not self.integer:
                return field
            field = Integer(*field.bounds, shape=field.shape)
        if self.integer is False and isinstance(field, Integer):
            raise InputError("the source has whole numbers here, so integer cannot be false")
        own = {key: getattr(field, key) for key in _OF_NUMBERS}
        return (Integer if self.integer else type(field))(shape=field.shape, **own | given)

    def _as_choice(self, choices: int | tuple[str, ...], field: Column) -> Choice:
        count, names = (choices, ()) if isinstance(choices, int) else (len(choices), choices)
        if not isinstance(field, Choice):
            return Choice(count, shape=field.shape, first=self.first or 0, names=names)
        if count != field.count or self.first not in (None, field.first):
            raise InputError(f"the source has {field.count!r} choices, from {field.first!r} on")
        return dataclasses.replace(field, names=names or field.names)


@dataclass(frozen=True)
class Selection:
    """What a task asks of an outside model. An empty table asks for all that is usual."""

    observation: Mapping[str, Entry] = dataclasses.field(default_factory=dict)
    action: Mapping[str, Entry] = dataclasses.field(default_factory=dict)
    start: Mapping[str, Entry] = dataclasses.field(default_factory=dict)
    metrics: Collection[str] | None = None
    read: Collection[str] = ()
    """Names that the task's functions may mean as fields."""
    horizon: int | None = None
    terminates: bool = False
    """Whether the task may end an episode before the model or the horizon does."""


@dataclass(frozen=True)
class Variable:
    """What a model says of one of its variables."""

    field: Column | None
    """None if it holds no numbers."""
    axes: int = 0
    """How many axes it has whose lengths the model does not tell."""
    default: Any = None
    note: str = ""
    usual: bool = True
    """False if it is offered only to a task that names it."""

    def completed(self, entry: Entry) -> Column:
        """Its field, with what the model cannot say taken from the entry."""
        field = self.field
        if field is None:
            if not isinstance(entry.choices, tuple):
                raise InputError(
                    f'it holds no numbers ({self.note}); list its values: choices = ["a", "b"]'
                )
            field = Choice(len(entry.choices), names=entry.choices)
        if not self.axes:
            return field
        if entry.shape is None:
            raise InputError(
                f"the model does not tell its length ({self.note}); a task file must, as in"
                " shape = [10]. `simhitch init` drafts one"
            )
        if self.axes not in (ANY_AXES, len(entry.shape)):
            raise InputError(f"shape = {list(entry.shape)} does not fit its type ({self.note})")
        return dataclasses.replace(field, shape=entry.shape)

    def written(self, field: Column, value: Any) -> Any:
        """A checked value as the model takes it: in plain lists, or as the name of a choice."""
        if self.field is None and isinstance(field, Choice):
            return field.names[value]
        is_flag = isinstance(self.field, Choice) and not self.field.names  # not an enumeration
        return np.asarray(value, bool if is_flag else None).tolist()

    def accept(self, entry: Entry) -> Any:
        """The entry's fixed value, checked. A setting may be infinite, but never NaN."""
        is_list_of_text = self.axes == ANY_AXES and np.asarray(entry.value).dtype.kind in "UO"
        if self.field is None or is_list_of_text:
            return entry.value
        field = self.completed(entry)
        return self.written(field, constant(field, entry.value, infinite=True))


@dataclass(frozen=True)
class Outline:
    """All that a model offers."""

    name: str
    observation: Mapping[str, Variable]
    action: Mapping[str, Variable]
    start: Mapping[str, Variable]
    metrics: Mapping[str, Variable]
    options: Record = dataclasses.field(default_factory=dict)
    """Options that a task may want to set, with the model's own values. None if it has none."""
    ends: bool = False
    """Whether the model has a time limit of its own."""
    trouble: str = ""
    """Why some of it could not be found out."""

    def spec(self, selection: Selection, **rest: Any) -> Spec:
        """The fields that a task lists, and those that its functions may read besides."""
        observation = _fields("observation", self.observation, selection.observation)
        for name, each in self.observation.items():
            is_read = name in selection.read or (each.usual and selection.observation)
            if each.field is not None and (is_read or (each.usual and not each.axes)):
                shape = (0,) if each.axes else each.field.shape  # 0 stands for any length
                observation.setdefault(name, dataclasses.replace(each.field, shape=shape))

        actions = selection.action or {
            name: Entry() for name, each in self.action.items() if each.field and each.usual
        }
        start = {
            name: each.field
            for name, each in self.start.items()
            if each.field and each.usual and not each.axes
        }
        for name, entry in selection.start.items():
            if name not in self.start or self.start[name].field or entry.choices:
                start |= _fields("start", self.start, {name: entry})

        usual = [name for name, each in self.metrics.items() if each.usual]
        metrics = [*(usual if selection.metrics is None else selection.metrics)]
        metrics += [n for n in selection.read if n in self.metrics and n not in observation]
        return Spec.single(
            self.name,
            observation,
            _fields("action", self.action, {n: e for n, e in actions.items() if e.value is None}),
            start=start,
            has_reward=False,
            metrics=_fields("metrics", self.metrics, dict.fromkeys(metrics, Entry())),
            **rest,
        )

    def written(self, table: str, fields: Mapping[str, Column], values: Record) -> dict[str, Any]:
        variables = getattr(self, table)
        return {name: variables[name].written(fields[name], each) for name, each in values.items()}

    def fixed(self, table: str, entries: Mapping[str, Entry]) -> dict[str, Any]:
        """The values at which a task holds starts or actions, as the model takes them."""
        variables, values = getattr(self, table), {}
        for name, entry in entries.items():
            if name not in variables:
                raise unknown(f"{table} field", name, variables)
            if entry.value is not None:
                with at(f"[{table}] {name}"):
                    values[name] = variables[name].accept(entry)
        return values


def numbered(name: str, field: Column, text: Any) -> int:
    """The number of the choice that a model gives by name."""
    if not isinstance(field, Choice) or text not in field.names:
        raise SimulatorError(f"is {reprlib.repr(text)}, which is not among its choices", field=name)
    return field.names.index(text)


def _fields(
    table: str, variables: Mapping[str, Variable], entries: Mapping[str, Entry]
) -> dict[str, Column]:
    fields = {}
    for name, entry in entries.items():
        if name not in variables:
            raise unknown(f"{table} field", name, variables)
        with at(f"[{table}] {name}"):
            fields[name] = variables[name].completed(entry)
    return fields
