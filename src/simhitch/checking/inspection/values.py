"""Copies and comparisons of whatever an environment hands over."""

import copy
import reprlib
import zlib
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from simhitch.contract import Array

SCALARS = (int, float, str, bytes, np.generic, type(None))


def snapshot(value: Any) -> Any:
    """A copy that later changes to the value do not reach."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, Mapping):
        return {key: snapshot(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def difference(one: Any, other: Any) -> str | None:
    """The path to the first part that differs, as in `.arm[1]`; None if no part does.

    NaN equals NaN. Objects that are neither containers nor numbers are taken to be the same.
    """
    if one is other:
        return None
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        if one.shape != other.shape:
            return ""
        if one.dtype == object:
            return difference(one.tolist(), other.tolist())
        return None if one.tobytes() == other.tobytes() or (one == other).all() else ""
    if isinstance(one, SCALARS) and isinstance(other, SCALARS):
        return None if one == other or (one != one and other != other) else ""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        if one.keys() != other.keys():
            return ""
        for key, each in one.items():
            if (path := difference(each, other[key])) is not None:
                return step_to(key) + path
        return None
    if type(one) is not type(other):
        return ""
    return difference(np.asarray(one), np.asarray(other)) if hasattr(one, "__array__") else None


def step_to(key: Any) -> str:
    """One step of a path."""
    return f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"


def is_number(value: Any) -> bool:
    return isinstance(value, float | int | np.bool_ | Real)


def numbers(value: Any) -> list[float]:
    """Every number in a value, flat."""
    if isinstance(value, np.ndarray):
        return value.astype(float).ravel().tolist() if value.dtype.kind in "fiub" else []
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [number for each in value for number in numbers(each)]
    return [float(value)] if is_number(value) else []


def entries(value: Any, path: str = "") -> Iterator[tuple[str, Array]]:
    """Each array or scalar in a value, with its path. Text stands as its checksum."""
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key in sorted(value, key=lambda key: (len(str(key)), str(key))):
            yield from entries(value[key], path if key is None else path + step_to(key))
    elif isinstance(value, str):
        yield path, np.array(zlib.crc32(value.encode()))
    elif (array := np.asarray(value)).dtype.kind in "fiub":
        yield path, array


def flat(value: Any) -> Array:
    """All its entries in one row."""
    return np.concatenate([(), *(array.ravel() for _, array in entries(value))], dtype=float)


def size(value: Any) -> int:
    """Roughly how many bytes a value holds."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(size, value))
    return 100 + getattr(value, "nbytes", 0)


def brief(value: Any) -> str:
    """A value in a few words."""
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a dict with the keys {reprlib.repr(list(value))}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if value is None:
        return "None"
    shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
    return f"the {type(value).__name__} {shown}"
