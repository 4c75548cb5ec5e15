"""Fields: named quantities with a shape, bounds and a unit."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simhitch.contract.errors import InputError

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Mapping[str, Array]
"""Arrays by column name, each with one leading entry per row."""


@dataclass(frozen=True)
class _Number:
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    _: KW_ONLY
    shape: tuple[int, ...] = ()
    unit: str = ""
    typical: ArrayLike | None = None
    scale: ArrayLike | None = None
    setpoint: ArrayLike | str | None = None

    def __post_init__(self) -> None:
        constant = () if isinstance(self.setpoint, str) else ("setpoint",)
        _settle(self, float, "low", "high", "typical", "scale", *constant)
        low, high = self.bounds
        if not np.all(low <= high):
            raise InputError(f"low ({self.low!r}) must not exceed high ({self.high!r})")
        if self.scale is not None and not np.all(np.asarray(self.scale) > 0):
            raise InputError(f"scale must be positive, not {self.scale!r}")

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest value of each element."""
        return np.broadcast_to(self.low, self.shape), np.broadcast_to(self.high, self.shape)

    @cached_property
    def compact_bounds(self) -> tuple[Array, Array]:
        """A bound that all elements share is one number here, which NumPy is faster with."""
        return np.asarray(self.low), np.asarray(self.high)


@dataclass(frozen=True)
class Real(_Number):
    """A real number, or an array of them.

    A learner sees `(value - typical) / scale`; left out, these follow from the bounds or from
    experience. `setpoint` is the value that an observed field should have: a number, or the name
    of another observed field. `rate` is the most that an action may move in a unit of time.
    """

    _: KW_ONLY
    rate: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, float, "rate")
        if self.rate is not None and not np.all(np.asarray(self.rate) > 0):
            raise InputError(f"rate must be positive, not {self.rate!r}")

    @property
    def dtype(self) -> type[np.generic]:
        return np.float64


@dataclass(frozen=True)
class Integer(_Number):
    """A whole number whose size means something (a count, a pixel), or an array of them."""

    @cached_property
    def is_image(self) -> bool:
        return len(self.shape) == 3 and (self.low, self.high) == (0, 255)

    @property
    def dtype(self) -> type[np.generic]:
        return np.uint8 if self.is_image else np.int64


@dataclass(frozen=True)
class Choice:
    """One of `count` unordered alternatives, numbered from `first`; or an array of such."""

    count: ArrayLike
    _: KW_ONLY
    shape: tuple[int, ...] = ()
    first: ArrayLike = 0
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _settle(self, int, "count", "first")
        object.__setattr__(self, "names", tuple(self.names))
        if not np.all(self.counts >= 1):
            raise InputError(f"a choice needs at least one alternative, not {self.count!r}")
        if self.names and len(self.names) != self.count:
            raise InputError(f"{len(self.names)} names for {self.count!r} alternatives")

    @cached_property
    def counts(self) -> Array:
        """The number of alternatives of each element, flat."""
        return np.broadcast_to(self.count, self.shape).ravel()

    @cached_property
    def alternatives(self) -> int:
        """Of all elements together: the length of a mask."""
        return int(self.counts.sum())

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        first = np.broadcast_to(self.first, self.shape)
        return first, np.asarray(first + self.counts.reshape(self.shape) - 1)

    @cached_property
    def compact_bounds(self) -> tuple[Array, Array]:
        return np.asarray(self.first), np.asarray(np.add(self.first, self.count) - 1)

    @property
    def dtype(self) -> type[np.generic]:
        return np.int64


Column: TypeAlias = Real | Integer | Choice
"""A field that is held in one array."""


@dataclass(frozen=True)
class Set:
    """Any number of like records, in no order: neighbours, open orders. Observations only.

    `most` is how many records this simulator can report. A policy runs on any number.
    """

    fields: Mapping[str, Column]
    most: int

    def __post_init__(self) -> None:
        if self.most < 1 or not self.fields:
            raise InputError("a Set needs at least one field, and room for at least one record")


Field: TypeAlias = Column | Set
_KINDS: dict[str, type[Field]] = {"real": Real, "integer": Integer, "choice": Choice, "set": Set}


def columns(fields: Mapping[str, Field]) -> dict[str, Column]:
    """The arrays that hold these fields.

    A Set `others` is held as `others`, the number of records, and one array `others.x` for each
    of its fields, with `most` slots. Slots past the number of records mean nothing.
    """
    held: dict[str, Column] = {}
    for name, field in fields.items():
        if isinstance(field, Set):
            held[name] = Integer(0, field.most)
            for member, column in field.fields.items():
                slots = (field.most, *column.shape)
                held[f"{name}.{member}"] = dataclasses.replace(column, shape=slots)
        else:
            held[name] = field
    return held


def fields_to_json(fields: Mapping[str, Field]) -> list[dict[str, Any]]:
    """Strict JSON. It is a list, so that no reader can reorder the fields."""
    return [{"name": name, **_field_to_json(field)} for name, field in fields.items()]


def fields_from_json(entries: list[dict[str, Any]]) -> dict[str, Any]:
    fields = {}
    for entry in entries:
        given = {key: value for key, value in entry.items() if key not in ("name", "kind")}
        if "fields" in given:
            given["fields"] = fields_from_json(given["fields"])
        fields[entry["name"]] = _KINDS[entry["kind"]](**given)
    return fields


def _field_to_json(field: Field) -> dict[str, Any]:
    if isinstance(field, Set):
        return {"kind": "set", "fields": fields_to_json(field.fields), "most": field.most}
    given = {
        each.name: _json_value(value)
        for each in dataclasses.fields(field)
        if (value := getattr(field, each.name)) != each.default
    }
    return {"kind": type(field).__name__.lower(), **given}


def _json_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_json_value(each) for each in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _settle(field: _Number | Choice, kind: type, *names: str) -> None:
    """Fix the shape, and store each array as one number or as tuples, so that fields compare."""
    given = {name: value for name in names if (value := getattr(field, name)) is not None}
    try:
        arrays: dict[str, Array] = {name: np.asarray(value, kind) for name, value in given.items()}
        declared = tuple(int(length) for length in np.atleast_1d(field.shape))
        shape = declared or np.broadcast_shapes(*(array.shape for array in arrays.values()))
        for array in arrays.values():
            np.broadcast_to(array, shape)
    except (TypeError, ValueError):
        raise InputError(f"{given} are not numbers that fit the shape {field.shape}") from None
    object.__setattr__(field, "shape", shape)
    for name, array in arrays.items():
        uniform = array.size > 0 and (array == array.flat[0]).all()
        object.__setattr__(field, name, kind(array.flat[0]) if uniform else _tuples(array.tolist()))


def _tuples(value: Any) -> Any:
    return tuple(_tuples(each) for each in value) if isinstance(value, list) else value
