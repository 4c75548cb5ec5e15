"""Values that users write for fields, and the ones that fields have until then."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from simhitch.contract import Choice, Column, InputError, Real, SimulatorError, unknown
from simhitch.encoding.checks import checked
from simhitch.encoding.codec import declared_scaling


@contextmanager
def at(place: object) -> Iterator[None]:
    """Puts the place in front of any complaint about the user's input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def at_rest(fields: Mapping[str, Column]) -> dict[str, Any]:
    """What each control reads as before any action: its typical value, or its first alternative."""
    scaling = declared_scaling(fields)
    return {
        name: field.bounds[0][()]
        if isinstance(field, Choice)
        else np.clip(scaling[name].center, *field.bounds)
        for name, field in fields.items()
    }


def constant(field: Column, value: Any, infinite: bool = False) -> Any:
    """A value that the user wrote, as an array that is sure to fit its field."""
    if isinstance(field, Choice) and isinstance(value, str):
        if value not in field.names:
            raise unknown("choice", value, field.names)
        value = field.bounds[0] + field.names.index(value)
    try:
        finite = _without_infinities(value) if infinite and isinstance(field, Real) else value
        checked("it", field, [finite], np.zeros(1, int))
    except SimulatorError as error:
        raise InputError(f"it {error.cause}") from None
    array = np.asarray(value, field.dtype)
    if ((array < field.bounds[0]) | (array > field.bounds[1])).any():
        low, high = field.bounds[0].min(), field.bounds[1].max()
        raise InputError(f"it is {reprlib.repr(value)}, outside {low:g} to {high:g}")
    return array


def _without_infinities(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_infinities(each) for each in value]
    return 0.0 if value in (math.inf, -math.inf) else value
