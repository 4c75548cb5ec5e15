"""Protobuf messages as named fields: derived from the schema, and decoded from bytes."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    Column,
    InputError,
    Integer,
    Real,
    SimulatorError,
    unknown,
)
from simhitch.loading.user_code import check_count
from simhitch.protocols.protobuf.mistyped import SMALLEST_NORMAL, TypeCheck
from simhitch.protocols.protobuf.wire import TYPE_NAMES, not_in_enum, parse

ROOM = 16
"""Entries that a repeated field may hold, unless its length is given."""
MOST_NUMBERS = 10_000_000
MOST_FIELDS = 10_000


@dataclass(frozen=True)
class _Part:
    """One field of a message, and the columns that it fills."""

    attribute: str
    name: str
    counter: str | None
    """The column that says whether it is present, or how many entries it has."""
    room: int | None
    """None unless it is repeated."""
    members: list["_Part"] | None
    """None unless it is a message."""
    places: Mapping[int, int] | None
    """For an enum, the place of each number among its alternatives."""


class MessageDecoder:
    """Reads serialised messages of one class as columns.

    A nested field is named by its path. A field that can be absent comes with `has_NAME`. A
    repeated one is an array padded with zeros to `lengths[path]`, and comes with `NAME_count`.
    """

    def __init__(self, message_class: Any, lengths: Mapping[str, int] | None = None) -> None:
        if not isinstance(lengths, Mapping | None):
            raise InputError(f"lengths must be a dict, as in {{'orders': 20}}, not {lengths!r}")
        self.name: str = message_class.DESCRIPTOR.full_name
        self.fields: dict[str, Column] = {}
        self.counts: dict[str, str] = {}
        """For each repeated field, the column that counts its entries."""
        self.left_out: list[str] = []
        """Fields that hold no fixed set of numbers: text, bytes, and types within themselves."""
        self._class = message_class
        self._lengths = lengths or {}
        self._types = TypeCheck()
        self._numbers = 0
        self._parts = self._plan((message_class.DESCRIPTOR,), "", ())
        for name in self._lengths.keys() - self.counts.keys():
            raise unknown(f"repeated field of {self.name}", name, self.counts)
        if not self.fields:
            raise InputError(f"{self.name} has no numbers in it to observe")

    def decode(self, observations: Iterable[Any]) -> dict[str, Array]:
        """Columns with one row for each observation: bytes, a uint8 array or a message."""
        messages = [parse(self._class, each) for each in observations]
        columns = {
            name: np.zeros((len(messages), *field.shape), field.dtype)
            for name, field in self.fields.items()
        }
        for row, message in enumerate(messages):
            _fill(columns, (row,), self._parts, message)
        self._types.check(columns)
        return columns

    def decode_one(self, observation: Any) -> dict[str, Array]:
        return {name: column[0] for name, column in self.decode([observation]).items()}

    def _plan(self, ancestors: tuple[Any, ...], prefix: str, shape: tuple[int, ...]) -> list[_Part]:
        parts = []
        for field in ancestors[-1].fields:
            if _holds_numbers(field, ancestors):
                parts.append(self._plan_field(field, ancestors, prefix, shape))
            else:
                self.left_out.append(prefix + field.name)
        return parts

    def _plan_field(
        self, field: Any, ancestors: tuple[Any, ...], prefix: str, shape: tuple[int, ...]
    ) -> _Part:
        name = prefix + field.name
        counter = room = members = places = None
        if field.is_repeated:
            room = check_count(f"the length of {name}", self._lengths.get(name, ROOM))
            counter = self.counts[name] = prefix + _unused(f"{field.name}_count", ancestors[-1])
            self.fields[counter] = Integer(0, room, shape=shape)
            shape = (*shape, room)
        elif field.has_presence and not field.is_required and not _is_entry(ancestors[-1]):
            counter = prefix + _unused(f"has_{field.name}", ancestors[-1])
            self.fields[counter] = Integer(0, 1, shape=shape)

        self._count(name, shape)
        kind = TYPE_NAMES[field.type]
        if field.message_type:
            members = self._plan((*ancestors, field.message_type), f"{name}.", shape)
        elif field.enum_type:
            names: dict[int, str] = {}
            for value in field.enum_type.values:
                names.setdefault(value.number, value.name)  # the first of any aliases
            places = {number: place for place, number in enumerate(names)}
            self.fields[name] = Choice(len(names), shape=shape, names=tuple(names.values()))
        elif kind in SMALLEST_NORMAL:
            self._types.watch(name, kind, field.is_repeated)
            self.fields[name] = Real(shape=shape)
        else:
            low = 0 if kind.startswith(("bool", "uint", "fixed")) else -np.inf
            self.fields[name] = Integer(low, 1 if kind == "bool" else np.inf, shape=shape)
        return _Part(field.name, name, counter, room, members, places)

    def _count(self, name: str, shape: tuple[int, ...]) -> None:
        self._numbers += math.prod(shape)
        if self._numbers > MOST_NUMBERS or len(self.fields) > MOST_FIELDS:
            raise InputError(
                f"{self.name} passes the limit of {MOST_NUMBERS:,} numbers or {MOST_FIELDS:,}"
                f" fields at {name!r}; give its repeated fields smaller lengths"
            )


def _fill(
    columns: dict[str, Array], row: tuple[int, ...], parts: list[_Part], message: Any
) -> None:
    for part in parts:
        value = getattr(message, part.attribute)
        if part.room is None:
            if part.counter:
                columns[part.counter][row] = message.HasField(part.attribute)
            _put(columns, row, part, value)
            continue
        if len(value) > part.room:
            raise SimulatorError(
                f"has {len(value)} entries, but room for {part.room}; make more with the option"
                f" lengths={{{part.name!r}: N}}",
                field=part.name,
            )
        if isinstance(value, Mapping):
            entry: Any = value.GetEntryClass()  # type: ignore[attr-defined]
            value = [entry(key=key, value=value[key]) for key in sorted(value)]
        columns[str(part.counter)][row] = len(value)
        if part.members is None and part.places is None:
            _put(columns, (*row, slice(len(value))), part, value[:])
        else:
            for slot, each in enumerate(value):
                _put(columns, (*row, slot), part, each)


def _put(columns: dict[str, Array], place: tuple[Any, ...], part: _Part, value: Any) -> None:
    if part.members is not None:
        _fill(columns, place, part.members, value)
        return
    if part.places is not None and value not in part.places:
        raise not_in_enum(part.name, value)
    try:
        columns[part.name][place] = value if part.places is None else part.places[value]
    except OverflowError:
        cause = f"is {reprlib.repr(value)}, which is too large for int64"
        raise SimulatorError(cause, field=part.name) from None


def _holds_numbers(field: Any, ancestors: tuple[Any, ...]) -> bool:
    inner = field.message_type
    if inner is None:
        return TYPE_NAMES[field.type] not in ("string", "bytes")
    if _is_entry(inner):
        return _holds_numbers(inner.fields_by_name["key"], ancestors)
    return inner not in ancestors


def _is_entry(schema: Any) -> bool:
    """Whether a message is the (key, value) pair of a map."""
    return bool(schema.GetOptions().map_entry)


def _unused(name: str, schema: Any) -> str:
    while name in schema.fields_by_name:
        name += "_"
    return name
