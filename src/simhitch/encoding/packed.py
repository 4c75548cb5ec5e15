"""Columns that share one table, so that they are checked and encoded in one go.

On a fast simulator, a NumPy call for each field costs more than the simulation does.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from simhitch.contract import Array, Field, Real


class Packed(Mapping[str, Array]):
    """Each value is a view of `table`, whose rows hold the `fields` end to end."""

    __slots__ = ("_places", "fields", "table")

    def __init__(
        self, fields: Mapping[str, Field], places: Mapping[str, slice | int], table: Array
    ) -> None:
        self.fields, self._places, self.table = fields, places, table

    def __getitem__(self, name: str) -> Array:
        return self.table[:, self._places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # the fields take longer to pickle than the numbers


def packer(fields: Mapping[str, Field]) -> Callable[[Array], Packed]:
    """Names the columns of a table of floats. Each field must be a Real of at most one axis."""
    places: dict[str, slice | int] = {}
    end = 0
    for name, field in fields.items():
        assert isinstance(field, Real) and len(field.shape) <= 1
        start, end = end, end + (field.shape[0] if field.shape else 1)
        places[name] = slice(start, end) if field.shape else start
    return partial(Packed, fields, places)


def table_of(values: Mapping[str, Any], fields: Mapping[str, Field]) -> Array | None:
    """The table that holds just these fields, if the values come with one."""
    return values.table if type(values) is Packed and values.fields == fields else None
