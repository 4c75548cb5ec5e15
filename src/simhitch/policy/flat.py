"""Fields as one flat row of numbers in physical units, which is how exported code takes them."""

import math
from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Choice, Column, Field, Integer, Real, Set, Values
from simhitch.encoding.codec import leaves


def places(fields: Mapping[str, Column]) -> dict[str, slice]:
    found, end = {}, 0
    for name, field in fields.items():
        found[name] = slice(end, end := end + math.prod(field.shape))
    return found


def flatten(fields: Mapping[str, Column], values: Values) -> Array:
    parts = [
        np.reshape(values[name], (-1, math.prod(field.shape))) for name, field in fields.items()
    ]
    return np.concatenate(parts, axis=1, dtype=float)


def unflatten(fields: Mapping[str, Column], flat: Array) -> dict[str, Array]:
    """Whole numbers stay floats, until `typed`."""
    return {
        name: flat[:, place].reshape(len(flat), *fields[name].shape)
        for name, place in places(fields).items()
    }


def typed(fields: Mapping[str, Field], values: Values) -> dict[str, Array]:
    """Whole numbers in their own type, and nothing in a Set's empty slots that could do harm."""
    found = {}
    for name, field in fields.items():
        if not isinstance(field, Set):
            found[name] = _typed(field, values[name])
            continue
        found[name] = _typed(Integer(0), values[name])
        for leaf, member in leaves({name: field}).items():
            slots = values[leaf].copy()
            slots[np.arange(slots.shape[1]) >= found[name][:, None]] = 0
            found[leaf] = _typed(member, slots.astype(float))
    return found


def masks_of(fields: Mapping[str, Column], flat: Array) -> dict[str, Array]:
    """Each Choice's mask, from an entry for each alternative of all of them."""
    masks, end = {}, 0
    for name, field in fields.items():
        if isinstance(field, Choice):
            masks[name] = flat[:, end : (end := end + field.alternatives)]
    return masks


def flat_bounds(fields: Mapping[str, Column]) -> tuple[Array, Array]:
    low, high = flatten(fields, {name: np.array(each.bounds) for name, each in fields.items()})
    return low, high


def are_whole(fields: Mapping[str, Column]) -> Array:
    """For each number, whether it is of an Integer or a Choice."""
    kinds = {name: np.full(each.shape, not isinstance(each, Real)) for name, each in fields.items()}
    return flatten(fields, kinds)[0] > 0  # type: ignore[no-any-return]


def _typed(field: Column, value: Array) -> Array:
    if isinstance(field, Real) or value.dtype.kind != "f":
        return value
    low, high = np.fmax(field.bounds[0], -(2.0**62)), np.fmin(field.bounds[1], 2.0**62)
    whole: Array = np.fmin(np.fmax(value, low), high).astype(field.dtype)
    return whole
