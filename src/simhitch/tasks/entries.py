"""Reads the tables of fields in a task file."""

import dataclasses
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simhitch.contract import InputError, unknown
from simhitch.loading.user_code import check_count
from simhitch.sources.outside import Entry, at

MOST_ELEMENTS = 1_000_000

_KEYS = [field.name for field in dataclasses.fields(Entry)]
_PER_ELEMENT = ("low", "high", "typical", "scale", "setpoint")
_ONLY_IN = {"fill": ("observation",), "value": ("action", "start")}


def read_entries(table: str, written: Any) -> dict[str, Entry]:
    """The entries of `[observation]`, `[action]` or `[start]`, in the order written."""
    if table != "start" and is_names(written):
        return dict.fromkeys(written, Entry())
    if not isinstance(written, dict):
        raise InputError(f"{table} must be a table, written [{table}] with a line for each field")
    entries = {}
    for name, each in _by_name(table, written):
        with at(f"[{table}] {name}"):
            entries[name] = _entry(table, each if isinstance(each, dict) else {"value": each})
    return entries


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
    plain = {key for key, each in written.items() if not isinstance(each, dict)}
    if table == "observation":
        return not plain
    return "value" not in written and plain.isdisjoint(_KEYS)


def _entry(table: str, written: dict[str, Any]) -> Entry:
    for key, value in written.items():
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
        if key == "value" and table == "observation":
            raise InputError("describe it in braces, as in { low = 0, high = 10 }, or as {}")
        if table not in _ONLY_IN.get(key, (table,)):
            raise InputError(f"{key} has no meaning in [{table}]")
        _check_type(key, value)
    if "choices" in written and (others := written.keys() & {*_PER_ELEMENT, "unit", "integer"}):
        raise InputError(f"a field with choices has no {min(others)}")
    if "first" in written and "choices" not in written:
        raise InputError("first numbers the choices, but there are none")
    if isinstance(choices := written.get("choices"), list):
        written = written | {"choices": tuple(choices)}
    given: dict[str, Any] = {**written, "shape": _shape(written)}
    entry = Entry(**given)
    entry.refine()  # which checks the bounds against each other
    return entry


def _check_type(key: str, value: Any) -> None:
    match key:
        case "unit":
            due, fits = "text", isinstance(value, str)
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
        case "shape" | "value":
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
