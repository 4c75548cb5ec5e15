"""Observations and actions in the forms that people write: dicts, tuples and flat arrays."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, Field, InputError, Set, Values
from simhitch.encoding.checks import unstacked

_UNNAMED = (["observation"], ["action"])  # what a space that is not nested is called


class Named(dict[str, Any]):
    """Fields by name. `named[0]` and `numpy.asarray(named)` read them as one flat array."""

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, int):
            return self.__array__()[key]
        raise KeyError(key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate([np.ravel(value) for value in self.values()], dtype=dtype)


def to_natural(record: Mapping[str, Any]) -> Any:
    """A record as its environment would give it: bare if it has no names, nested by dots."""
    if list(record) in _UNNAMED:
        return next(iter(record.values()))
    return _nested(record)


def natural_rows(fields: Mapping[str, Field], values: Values) -> Iterator[Any]:
    """Each row in its natural form. A Set is a list of records."""
    for row in unstacked(values):
        record = {}
        for name, field in fields.items():
            if isinstance(field, Set):
                record[name] = [
                    {member: row[f"{name}.{member}"][slot] for member in field.fields}
                    for slot in range(row[name])
                ]
            else:
                record[name] = row[name]
        yield to_natural(record)


def from_natural(fields: Mapping[str, Field], value: Any) -> dict[str, Any]:
    """Values by field name, from a dict or nested tuple, one field's value, or a flat array.

    Arrays may have a leading axis of rows. Names and shapes are left for the caller to check.
    """
    if isinstance(value, Mapping) or (isinstance(value, tuple) and _is_tuple(fields)):
        return dict(_by_path(fields, value, ""))
    shapes = {name: field.shape for name, field in fields.items() if not isinstance(field, Set)}
    sizes = [math.prod(shape) for shape in shapes.values()]
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0)
    if len(shapes) == len(fields):
        if array.shape[-1:] == (sum(sizes),) and array.ndim <= 2 and not _is_whole(shapes, array):
            parts = np.split(array, np.cumsum(sizes)[:-1], axis=-1)
            return {
                name: part.reshape((*array.shape[:-1], *shape))
                for (name, shape), part in zip(shapes.items(), parts, strict=True)
            }
        if len(fields) == 1:
            return dict.fromkeys(fields, value)
    flat = f", or a flat array of {sum(sizes)} numbers" if len(shapes) == len(fields) else ""
    raise InputError(f"expected a dict of {', '.join(fields)}{flat}; got shape {array.shape}")


def _is_whole(shapes: Mapping[str, tuple[int, ...]], array: Array) -> bool:
    """Whether the array already is the value of a lone field."""
    return list(shapes.values()) == [array.shape]


def _is_tuple(fields: Mapping[str, Field]) -> bool:
    return all(name.partition(".")[0].isdigit() for name in fields)


def _by_path(fields: Mapping[str, Field], value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if path in fields or not isinstance(value, Mapping | tuple):
        yield path, value
    else:
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _by_path(fields, child, f"{path}.{key}" if path else str(key))


def _nested(record: Mapping[str, Any]) -> Any:
    groups: dict[str, dict[str, Any]] = {}
    for name, value in record.items():
        head, _, rest = name.partition(".")
        groups.setdefault(head, {})[rest] = value
    nest = {head: each[""] if "" in each else _nested(each) for head, each in groups.items()}
    return tuple(nest.values()) if list(nest) == list(map(str, range(len(nest)))) else Named(nest)
