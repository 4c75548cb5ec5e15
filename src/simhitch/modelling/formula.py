"""The user's own reward, or test for an ending: one field, or a function of the named fields."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, InputError, Real, SimulatorError, unknown
from simhitch.encoding.checks import checked, unstacked
from simhitch.encoding.natural import Named
from simhitch.loading.user_code import describe, load_object
from simhitch.stepping.worlds import Record

_NUMBER = Real()
_GROUPS = {
    **dict.fromkeys(("fields", "observation", "obs", "state"), "fields"),
    **dict.fromkeys(("action", "act"), "action"),
    "previous": "previous",
}


@dataclass(frozen=True)
class Step:
    """Columns that describe some steps, with one row for each."""

    observation: Record
    """After the step."""
    action: Record = field(default_factory=dict)
    previous: Record = field(default_factory=dict)
    """The observation before the step."""
    others: Record = field(default_factory=dict)
    """Metrics, `time`, and the source's own `reward`."""

    @cached_property
    def fields(self) -> Record:
        return {**self.others, **self.action, **self.observation}


class _Fields(Named):
    """Read as `fields["level"]` or as `fields.level`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(unknown("field", name, self))
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise KeyError(str(unknown("field", key, self)))
        return super().__missing__(key)


@dataclass(frozen=True)
class Formula:
    key: str
    """What it is: "reward" or "terminated"."""
    given: str | Callable[..., Any]
    """A field's name, with a minus sign if wanted; a function; or `file.py:name`."""
    folder: Path = Path()
    vectorized: bool = False
    """Whether the function takes whole columns, and not one row at a time."""

    @property
    def text(self) -> str:
        return getattr(self.given, "__name__", str(self.given))

    @property
    def is_function(self) -> bool:
        return not isinstance(self.given, str) or ":" in self.given or self.given.endswith(".py")

    @property
    def names(self) -> list[str]:
        """The names that it may mean as fields."""
        return list(self._parameters) if self.is_function else [self.text.removeprefix("-")]

    def sources(self, known: Collection[str]) -> dict[str, str]:
        """For each argument, the field or the group of fields that it gets."""
        if not self.is_function:
            if self.names[0] not in known:
                raise unknown("field", self.names[0], known)
            return {self.names[0]: self.names[0]}
        sources: dict[str, Any] = {}
        for place, (name, parameter) in enumerate(self._parameters.items()):
            if parameter.kind is parameter.VAR_KEYWORD:
                sources |= {each: each for each in known}
            elif name in known:
                sources[name] = name
            elif name in _GROUPS:
                sources[name] = _GROUPS[name]
            elif parameter.default is parameter.empty:
                if place or get_close_matches(name.lower(), map(str.lower, known), cutoff=0.75):
                    raise InputError(f"{self.text} takes an {unknown('field', name, known)}")
                sources[name] = "fields"
        return sources

    def __call__(self, step: Step, worlds: Array) -> Array:
        """One number for each row. `worlds` names the rows in errors."""
        fields = step.fields
        sources = self.sources(fields)
        if not self.is_function:
            value = checked(self.names[0], _NUMBER, fields[self.names[0]], worlds)
            return -value if self.text.startswith("-") else value
        # Copies, so that a function cannot change what the controller is shown.
        columns = {
            name: np.array(fields[name]) if name in fields else _copies(getattr(step, source))
            for name, source in sources.items()
        }
        if self.vectorized:
            return checked(self.key, _NUMBER, self._call(columns, None), worlds)
        cells = {name: _cells(column, len(worlds)) for name, column in columns.items()}
        results = [
            self._call({name: each[row] for name, each in cells.items()}, world)
            for row, world in enumerate(worlds.tolist())
        ]
        return checked(self.key, _NUMBER, results, worlds)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        function = self.given
        if isinstance(function, str):
            name = f"{function}:{self.key}" if function.endswith(".py") else function
            function = load_object(name, self.folder)
        if not callable(function):
            raise InputError(f"{self.text} is not a function")
        return function

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        parameters = inspect.signature(self._function).parameters
        return {n: each for n, each in parameters.items() if each.kind is not each.VAR_POSITIONAL}

    def _call(self, arguments: Record, world: int | None) -> Any:
        try:
            return self._function(**arguments)
        except SimulatorError:
            raise
        except Exception as error:
            raise SimulatorError(f"{self.text} raised {describe(error)}", world=world) from error


def _copies(columns: Record) -> _Fields:
    return _Fields({name: np.array(column) for name, column in columns.items()})


def _cells(column: Array | _Fields, rows: int) -> list[Any]:
    if isinstance(column, _Fields):
        return [_Fields(each) for each in unstacked(column) or [{}] * rows]
    return column.tolist() if column.ndim == 1 else list(column)
