"""Reads the tables of fields in a task file."""

import dataclasses
import math
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.contract import Column, InputError, Real, unknown
from simhitch.loading.user_code import check_count
from simhitch.modelling.sensors import Sensor
from simhitch.modelling.signals import Signal
from simhitch.modelling.values import at
from simhitch.sources.outside import Entry

MOST_ELEMENTS = 1_000_000
TABLES = ("observation", "state", "action", "start", "uncertain")


@dataclass(frozen=True)
class Line(Entry):
    """An entry, with its part in the control problem."""

    of: str | None = None
    """The source's own name for it, or for the array of which it is a part."""
    rate: Any = None
    noise: Any = 0.0
    delay: float = 0.0
    signal: Signal | None = None
    place: str = dataclasses.field(default="", compare=False)
    """Where it is written, for messages."""

    @property
    def sensor(self) -> Sensor:
        return Sensor(self.noise, self.delay)

    def refine(self, field: Column | None = None) -> Column:
        refined = super().refine(field)
        rate = getattr(field, "rate", None) if self.rate is None else self.rate
        if rate is None:
            return refined
        if isinstance(refined, Real):
            return dataclasses.replace(refined, rate=rate)
        raise InputError("only real numbers can have a rate limit")


_KEYS = [field.name for field in dataclasses.fields(Line) if field.compare]
_PER_ELEMENT = ("low", "high", "typical", "scale", "setpoint", "rate", "noise")
_READ = ("observation", "state")
_ONLY_IN = {
    "fill": _READ,
    "value": ("action", "start"),
    "rate": ("action",),
    "noise": ("observation",),
    "delay": ("observation",),
    "signal": (*_READ, "action"),
}


def read_lines(table: str, written: Any, read_signal: Callable[[Any], Signal]) -> dict[str, Line]:
    """The lines of one of the `TABLES`, in the order written."""
    if table != "start" and is_names(written):
        written = {name: {} for name in written}
    if not isinstance(written, dict):
        raise InputError(f"{table} must be a table, written [{table}] with a line for each field")
    lines = {}
    for name, each in _by_name(table, written):
        given = each if isinstance(each, dict) else {"value": each}
        if table == "action" and given.keys() == {"rate"}:  # `with_dotted_rates` checks it
            lines[name] = Line(**given, place=f"[{table}] {name}")
        else:
            lines[name] = _line(table, name, given, read_signal)
    return lines


def _line(
    table: str,
    name: str,
    written: dict[str, Any],
    read_signal: Callable[[Any], Signal] | None = None,
) -> Line:
    with at(place := f"[{table}] {name}"):
        given = _checked(table, written)
        if read_signal and "signal" in given:
            given["signal"] = read_signal(given["signal"])
        line = Line(**given, place=place)
        line.refine()  # which checks the bounds against each other
    return line


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _by_name(table: str, written: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a name with a dot, like `tank.level`, as a table within a table."""
    for name, each in written.items():
        if isinstance(each, dict) and each and _is_group(table, each):
            yield from _by_name(table, each, f"{path}{name}.")
        else:
            yield path + name, each


def _is_group(table: str, written: Mapping[str, Any]) -> bool:
    """A model's variable may well be called `pipe.delay`, `valve.signal` or `pump.rate`."""
    if isinstance(written.get("of"), str) or _is_signal(table, written.get("signal")):
        return False
    plain = {key for key, each in written.items() if not isinstance(each, dict)}
    if table in _READ:
        return not plain
    if table == "action" and plain == written.keys() == {"rate"}:
        return False  # unless the source has a field of that name: see `with_dotted_rates`
    own = [key.name for key in dataclasses.fields(Entry) if key.name != "fill"]
    return plain.isdisjoint(own)


def _is_signal(table: str, written: Any) -> bool:
    if table not in _ONLY_IN["signal"]:
        return False
    if isinstance(written, dict):
        return "every" in written or "table" in written
    return isinstance(written, str) and ("." in written or ":" in written)


def with_dotted_rates(action: Mapping[str, Line], names: Collection[str]) -> dict[str, Line]:
    """TOML cannot tell `pump.rate = 2` from `pump = { rate = 2 }`, but the source's names can."""
    lines = {}
    for name, line in action.items():
        if line.rate is not None and line == Line(rate=line.rate):
            name, key = (f"{name}.rate", "value") if f"{name}.rate" in names else (name, "rate")
            line = _line("action", name, {key: line.rate})
        lines[name] = line
    return lines


def _checked(table: str, written: dict[str, Any]) -> dict[str, Any]:
    for key, value in written.items():
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
        if key == "value" and table not in _ONLY_IN[key]:
            raise InputError("describe it in braces, as in { low = 0, high = 10 }, or as {}")
        if table not in _ONLY_IN.get(key, (table,)):
            raise InputError(f"{key} has no meaning in [{table}]")
        _check_type(key, value)
    if "choices" in written and (others := written.keys() & {*_PER_ELEMENT, "unit", "integer"}):
        raise InputError(f"a field with choices has no {min(others)}")
    if "signal" in written and (others := written.keys() & {"value", "rate", "fill"}):
        raise InputError(f"a field that follows a signal has no {min(others)}")
    if "first" in written and "choices" not in written:
        raise InputError("first numbers the choices, but there are none")
    if isinstance(written.get("setpoint"), str) and table != "observation":
        raise InputError("only a field in [observation] can have a set point")
    if isinstance(choices := written.get("choices"), list):
        written = written | {"choices": tuple(choices)}
    return written | {"shape": _shape(written)}


def _check_type(key: str, value: Any) -> None:
    fits: Any
    match key:
        case "unit":
            due, fits = "text", isinstance(value, str)
        case "of":
            due, fits = 'a name in quotes, as in "observation[0]"', isinstance(value, str) and value
        case "setpoint":
            due, fits = "numbers, or a field's name", isinstance(value, str) or _is_numbers(value)
        case "delay":
            due, fits = "a number, in the sample time's unit", type(value) in (int, float)
        case "integer":
            due, fits = "true or false", isinstance(value, bool)
        case "first":
            due, fits = "a whole number", type(value) is int
        case "choices":
            due = "a count, or a list of different names"
            count = len(value) if is_names(value) and len(set(value)) == len(value) else value
            fits = type(count) is int and 1 <= count <= MOST_ELEMENTS
        case "fill":
            due, fits = "a finite number", type(value) in (int, float) and math.isfinite(value)
        case "shape" | "value" | "signal":
            return
        case _:
            due, fits = "a number, or a list of numbers", _is_numbers(value)
    if not fits:
        raise InputError(f"{key} must be {due}, not {reprlib.repr(value)}")


def _is_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_numbers, value))
    return type(value) in (int, float) and not math.isnan(value)


def _shape(written: Mapping[str, Any]) -> tuple[int, ...] | None:
    """As written, or else that of the lists in the entry."""
    if "shape" in written:
        lengths = written["shape"] if isinstance(written["shape"], list) else [written["shape"]]
        shape = tuple(check_count("each length in shape", each) for each in lengths)
        if math.prod(shape) > MOST_ELEMENTS or len(shape) > 8:
            raise InputError(f"a field holds at most {MOST_ELEMENTS:,} numbers, on at most 8 axes")
        return shape
    lists = [each for key in (*_PER_ELEMENT, "value") if isinstance(each := written.get(key), list)]
    try:
        return np.broadcast_shapes(*map(np.shape, lists)) if lists else None
    except ValueError:
        raise InputError("its lists must all have the same length") from None
