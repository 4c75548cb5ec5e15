"""Checks of a value against its field: shape, type and finiteness. Nothing is ever broadcast."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    Column,
    Field,
    Integer,
    Real,
    Set,
    SimulatorError,
    Values,
    unknown,
)
from simhitch.encoding.packed import table_of

_LARGEST = float(np.finfo(np.float32).max)  # anything larger is infinite to a learner
_NUMBER = Real()


def checked(name: str, field: Column, value: Any, worlds: Array) -> Array:
    """`value` as an array with one row for each entry of `worlds`, which names them in errors."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.empty(0, object)
    kind = array.dtype.kind
    if kind not in "fiub" or array.shape != (len(worlds), *field.shape):
        if not len(worlds) and not len(value):
            return np.empty((0, *field.shape), field.dtype)
        raise _misshapen(name, field, value, worlds)

    if kind == "f" and not _is_small(array):
        finite = np.abs(array, dtype=float) <= _LARGEST
        _require(finite, name, array, worlds, "which is not finite in float32")
    if isinstance(field, Real):
        return array if kind == "f" else array.astype(field.dtype)
    if kind == "f":
        _require(array == np.rint(array), name, array, worlds, "where a whole number is due")
    if isinstance(field, Choice) or (field.is_image and array.dtype != np.uint8):
        _require_within(name, field, array, worlds)
    return array.astype(field.dtype, copy=False)


def checked_reward(value: Any, worlds: Array) -> Array:
    try:
        return checked("reward", _NUMBER, value, worlds)
    except SimulatorError as error:
        if error.cause.startswith("has shape"):
            error.cause += (
                "; a task file can weigh a reward of several parts, as in reward = [1, 0.5]"
                " (`simhitch init` drafts one)"
            )
        raise


def checked_all(
    fields: Mapping[str, Column], values: Mapping[str, Any], worlds: Array, what: str
) -> Values:
    """Every field's value, checked, in declared order."""
    table = table_of(values, fields)
    if table is not None and len(table) == len(worlds) and _is_small(table):
        return values
    _require_names(what, fields, values, worlds)
    return {name: checked(name, field, values[name], worlds) for name, field in fields.items()}


def checked_actions(
    fields: Mapping[str, Column], values: Mapping[str, Any], worlds: Array
) -> dict[str, Array]:
    """Actions as they are applied: a Real saturates at its bounds, as an actuator does."""
    _require_names("action", fields, values, worlds)
    actions = {}
    for name, field in fields.items():
        action = checked(name, field, values[name], worlds)
        if isinstance(field, Real):
            low, high = field.compact_bounds
            action = np.minimum(np.maximum(action.astype(float, copy=False), low), high)
        elif isinstance(field, Integer):
            _require_within(name, field, action, worlds)
        actions[name] = action
    return actions


def stacked(
    fields: Mapping[str, Field], records: Sequence[Mapping[str, Any]], worlds: Array, what: str
) -> dict[str, Any]:
    """Columns, not yet checked, from one mapping for each row.

    A Set is a list of mappings, or one mapping of arrays that have an entry for each record.
    """
    try:
        values: dict[str, Any] = {name: [record[name] for record in records] for name in fields}
    except KeyError:
        row = next(row for row, record in enumerate(records) if fields.keys() - record.keys())
        raise _wrong_names(what, fields, records[row], int(worlds[row])) from None
    for name, field in fields.items():
        if isinstance(field, Set):
            values.update(_padded(name, field, values[name], worlds))
    return values


def unstacked(values: Values) -> list[dict[str, Any]]:
    """One mapping for each row. Single numbers are Python's own, and arrays are copies."""
    cells = [column.tolist() if column.ndim == 1 else column.copy() for column in values.values()]
    return [dict(zip(values, row, strict=True)) for row in zip(*cells, strict=True)]


def least(array: Array) -> Any:
    """As `min`, which takes five times as long on a small array."""
    return array.item(array.argmin())


def most(array: Array) -> Any:
    return array.item(array.argmax())


def _is_small(array: Array) -> bool:
    """The sum of squares is the fastest proof that every number is finite and not too large."""
    flat = array if array.ndim == 1 else array.ravel("K")
    return float(np.vdot(flat, flat)) <= _LARGEST


def _padded(name: str, field: Set, sets: Sequence[Any], worlds: Array) -> dict[str, Array]:
    sizes = [len(next(iter(each.values()), ()) if _is_table(each) else each) for each in sets]
    counts = np.array(sizes, np.int64)
    _require(counts <= field.most, name, counts, worlds, f"records, but most={field.most}")
    present = np.arange(field.most) < counts[:, None]
    owners = np.repeat(worlds, counts)
    if all(map(_is_table, sets)):
        parts = stacked(field.fields, sets, worlds, repr(name))
        members = {member: np.concatenate(each) for member, each in parts.items()}
    else:
        members = stacked(field.fields, [r for each in sets for r in each], owners, repr(name))
    padded = {name: counts}
    for member, column in field.fields.items():
        slots = np.zeros((*present.shape, *column.shape), column.dtype)
        if isinstance(column, Choice):
            slots[:] = column.bounds[0]
        slots[present] = checked(f"{name}.{member}", column, members[member], owners)
        padded[f"{name}.{member}"] = slots
    return padded


def _is_table(records: Any) -> bool:
    return type(records) is dict


def _require_within(name: str, field: Column, array: Array, worlds: Array) -> None:
    low, high = field.compact_bounds
    if low.ndim or high.ndim or not array.size:
        is_outside = bool(np.count_nonzero((array < low) | (array > high)))
    else:
        is_outside = least(array) < low.item() or most(array) > high.item()
    if is_outside:
        low, high = field.bounds
        inside = (array >= low) & (array <= high)
        element = tuple(np.argwhere(~inside)[0][1:])
        _require(inside, name, array, worlds, f"outside {low[element]:g} to {high[element]:g}")


def _require_names(
    what: str, fields: Mapping[str, Column], values: Mapping[str, Any], worlds: Array
) -> None:
    if values.keys() != fields.keys():
        raise _wrong_names(what, fields, values, int(worlds[0]) if len(worlds) else None)


def _require(good: Array, name: str, array: Array, worlds: Array, complaint: str) -> None:
    if not good.all():
        row, *element = np.argwhere(~good)[0].tolist()
        place = f" at {element}" if element else ""
        cause = f"is {array[(row, *element)]}{place}, {complaint}"
        raise SimulatorError(cause, field=name, world=int(worlds[row]))


def _misshapen(name: str, field: Column, value: Any, worlds: Array) -> SimulatorError:
    """Finds the first row that is not numbers of the declared shape."""
    has_rows = isinstance(value, Sequence) or np.ndim(value) > 0
    if has_rows and len(value) == len(worlds):
        for world, row in zip(worlds.tolist(), value, strict=True):
            try:
                array = np.asarray(row)
            except (TypeError, ValueError):
                array = np.empty(0, object)
            if array.dtype.kind not in "fiub":
                cause = f"is {reprlib.repr(row)}, where numbers are due"
                return SimulatorError(cause, field=name, world=world)
            if array.shape != field.shape:
                cause = f"has shape {array.shape}, but is declared as {field.shape}"
                return SimulatorError(cause, field=name, world=world)
    cause = f"must be numbers of shape {(len(worlds), *field.shape)}, not {reprlib.repr(value)}"
    return SimulatorError(cause, field=name, world=int(worlds[0]) if len(worlds) else None)


def _wrong_names(
    what: str, fields: Mapping[str, Any], values: Mapping[str, Any], world: int | None
) -> SimulatorError:
    if extra := [name for name in values if name not in fields]:
        return SimulatorError(str(unknown(f"{what} field", extra[0], fields)), world=world)
    missing = next(name for name in fields if name not in values)
    return SimulatorError(f"is missing from the {what}", field=missing, world=world)
