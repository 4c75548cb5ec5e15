"""What a caller gives to a policy, as checked rows; and the action in the form that suits it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    Column,
    Field,
    InputError,
    Real,
    Role,
    Set,
    SimulatorError,
    Values,
    columns,
)
from simhitch.encoding.checks import checked_all, stacked, unstacked
from simhitch.encoding.natural import from_natural, to_natural
from simhitch.policy.flat import flatten, masks_of

_MASK = "action_mask"
_STAND_IN = 3.3e38  # gets a NaN past the checks of names and shapes; it is no float32


class Call(NamedTuple):
    observation: Values
    allowed: Values
    rows: int
    is_batch: bool
    is_flat: bool

    def answer(self, fields: Mapping[str, Column], actions: Values) -> Any:
        if self.is_flat and len(actions) > 1:
            flat = np.concatenate([each.reshape(self.rows, -1) for each in actions.values()], 1)
            return flat if self.is_batch else flat[0]
        actions = {name: _narrowed(fields[name], each) for name, each in actions.items()}
        return to_natural(actions if self.is_batch else unstacked(actions)[0])


def read_call(role: Role, observation: Any, allowed: Any, is_guarded: bool) -> Call:
    """Unless a guard is to judge them, bad numbers are refused here."""
    fields = role.observation
    given = from_natural(fields, observation)
    if _MASK not in fields:
        inside = given.pop(_MASK, None)
        allowed = inside if allowed is None else allowed
    if given.keys() > fields.keys():  # a policy may use only some of what a source observes
        given = {name: given[name] for name in fields}
    values, is_batch = _as_rows(fields, given, "observation", is_guarded)
    rows = len(next(iter(values.values())))
    is_flat = len(given) > 1 and isinstance(observation, np.ndarray | list)
    return Call(values, _masks(role.action, allowed, rows, is_guarded), rows, is_batch, is_flat)


def read_action(role: Role, action: Any, is_guarded: bool) -> Array:
    """As flat rows. A position that is measured may lie a little beyond the bounds."""
    values, _ = _as_rows(role.action, from_natural(role.action, action), "action", is_guarded)
    return flatten(role.action, values)


def _as_rows(
    fields: Mapping[str, Field], given: Mapping[str, Any], what: str, is_guarded: bool
) -> tuple[Values, bool]:
    """Checked columns, and whether `given` already held a batch."""
    name, first = next(iter(fields.items()))
    value = given.get(name, ())
    if isinstance(first, Set):
        is_batch = len(value) > 0 and not isinstance(value[0], Mapping)
    else:
        is_batch = name in given and np.ndim(value) == len(first.shape) + 1
    rows = np.arange(len(value) if is_batch else 1)
    batch = dict(given) if is_batch else {name: [each] for name, each in given.items()}
    fields = dict(fields)
    if is_guarded:
        fields, batch = {name: _any_number(each) for name, each in fields.items()}, _finite(batch)
    try:
        for name, declared in fields.items():
            if isinstance(declared, Set) and name in batch:
                fields[name] = dataclasses.replace(declared, most=max(1, *map(len, batch[name])))
                lists = [{name: records} for records in batch[name]]
                batch |= stacked({name: fields[name]}, lists, rows, what)
        values = checked_all(columns(fields), batch, rows, what)
    except SimulatorError as error:
        error.world = None
        raise InputError(f"this {what} does not fit the policy: {error}") from None
    if is_guarded:
        values = {name: np.where(x == _STAND_IN, np.nan, x) for name, x in values.items()}
    return values, is_batch


def _any_number(field: Field) -> Any:
    if isinstance(field, Set):
        return Set({name: _any_number(each) for name, each in field.fields.items()}, field.most)
    return Real(shape=field.shape)


def _finite(value: Any) -> Any:
    """None is a reading that is not finite too."""
    if isinstance(value, Mapping):
        return {name: _finite(each) for name, each in value.items()}
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        return [_finite(each) for each in value] if isinstance(value, list | tuple) else value
    return np.where(np.abs(array) <= np.finfo(np.float32).max, array, _STAND_IN)


def _narrowed(field: Column, action: Array) -> Array:
    """An array as float32, if that holds its bounds: a float32 Box contains no float64 array."""
    is_box = isinstance(field, Real) and field.shape
    with np.errstate(over="ignore"):
        fits = is_box and np.array_equal(np.array(field.bounds, np.float32), field.bounds)
    return action.astype(np.float32) if fits else action


def _masks(fields: Mapping[str, Column], allowed: Any, rows: int, is_guarded: bool) -> Values:
    if allowed is None:
        return {}
    mask = np.asarray(allowed, bool)
    size = sum(each.alternatives for each in fields.values() if isinstance(each, Choice))
    if mask.size != rows * size or not (is_guarded or mask.reshape(rows, -1).any(axis=1).all()):
        raise InputError(f"a mask needs {size} entries, and must allow something")
    return masks_of(fields, mask.reshape(rows, size))
