"""Bytes to a message, refusing whatever protobuf would drop in silence."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from simhitch.contract import SimulatorError

_VARINT, _EIGHT_BYTES, _SIZED, _FOUR_BYTES = 0, 1, 2, 5
_WIRE_TYPES = {
    _VARINT: "an integer, bool or enum",
    _EIGHT_BYTES: "a double or fixed64",
    _SIZED: "a message, text or list",
    _FOUR_BYTES: "a float or fixed32",
}
TYPE_NAMES = {
    number: name.removeprefix("TYPE_").lower()
    for name, number in vars(FieldDescriptor).items()
    if name.startswith("TYPE_")
}


def parse(message_class: Any, observation: Any) -> Any:
    """The message in an observation: bytes, a uint8 array that may be padded, or a message."""
    name = message_class.DESCRIPTOR.full_name
    data = _bytes(observation)
    try:
        message = message_class.FromString(_unpadded(data) if data.endswith(b"\0") else data)
    except DecodeError:
        raise SimulatorError(
            f"the observation's {len(data)} bytes are not a {name}: they are cut short, altered,"
            " or of another type"
        ) from None
    if not message.IsInitialized():
        missing = message.FindInitializationErrors()[0]
        raise SimulatorError(f"is required in {name}, but was not sent", field=missing)
    _refuse_unknown(message, "")
    return message


def _bytes(observation: Any) -> bytes:
    if isinstance(observation, Message):
        return bytes(observation.SerializePartialToString())
    if isinstance(observation, bytes | bytearray | memoryview):
        return bytes(observation)
    if not isinstance(observation, np.ndarray):
        given = reprlib.repr(observation)
    elif observation.dtype == np.uint8 and observation.ndim == 1:
        return observation.tobytes()
    else:
        given = f"a {observation.dtype} array of shape {observation.shape}"
    raise SimulatorError(f"a protobuf observation is bytes or a flat uint8 array, not {given}")


def _unpadded(data: bytes) -> bytes:
    """Without the zeros that fill a Box. A message can end in zeros, but no field begins so."""
    end = 0
    while end < len(data) and data[end]:
        tag, end = _varint(data, end)
        if tag & 7 in (_VARINT, _SIZED):
            number, end = _varint(data, end)
            end += number if tag & 7 == _SIZED else 0
        else:
            end += {_EIGHT_BYTES: 8, _FOUR_BYTES: 4}.get(tag & 7, 0)
    return data if data[end:].strip(b"\0") else data[:end]


def _varint(data: bytes, start: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise DecodeError


def _refuse_unknown(message: Any, prefix: str) -> None:
    """Protobuf sets aside a field of the wrong type or number, and gives zero in its place."""
    for stray in UnknownFieldSet(message):
        schema = message.DESCRIPTOR
        field = schema.fields_by_number.get(stray.field_number)
        if field is None:
            cause = f"{schema.full_name} has no field number {stray.field_number}, but one was sent"
            raise SimulatorError(f"{cause}; give both sides the same schema")
        if field.enum_type and stray.wire_type == _VARINT:
            raise not_in_enum(prefix + field.name, stray.data)
        raise SimulatorError(
            f"is declared as {TYPE_NAMES[field.type]}, but was sent as"
            f" {_WIRE_TYPES.get(stray.wire_type, 'a group')}; give both sides the same schema",
            field=prefix + field.name,
        )
    for field, value in message.ListFields():
        if field.message_type:
            children = value.values() if isinstance(value, Mapping) else value
            for child in children if field.is_repeated else [value]:
                if isinstance(child, Message):
                    _refuse_unknown(child, f"{prefix}{field.name}.")


def not_in_enum(name: str, number: int) -> SimulatorError:
    return SimulatorError(f"is {number}, which its enum does not declare", field=name)
