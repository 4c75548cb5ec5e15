"""Columns to Parquet and back. This is the only module that needs PyArrow."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, Choice, Column, InputError, Role, Set, Values
from simhitch.files.columns import TEXT
from simhitch.loading.extras import needs

with needs("datasets", "a dataset"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

_OBSERVATIONS = ("observation", "next_observation")
_ROWS_AT_ONCE = 50_000  # which bounds the memory that Arrow takes


def write(path: Path, role: Role, columns: Values, metadata: Mapping[str, str]) -> None:
    counts = _counts(role)
    arrays = {
        name: _records(values, columns[counts[name]]) if name in counts else _rows(values)
        for name, values in columns.items()
    }
    # A dictionary pays only where values repeat, and trying one doubles the time to write.
    repeating = [name for name in columns if name in ("seed", "time") or name.startswith("start.")]
    table = pa.table(arrays, metadata=metadata)
    with path.open("wb") as file:
        pq.write_table(
            table, file, _ROWS_AT_ONCE, use_dictionary=repeating, write_page_checksum=True
        )


def read_metadata(path: Path) -> dict[str, str]:
    try:
        with pq.ParquetFile(path) as file:
            return {k.decode(): v.decode() for k, v in (file.metadata.metadata or {}).items()}
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from None


def read(path: Path, role: Role, fields: Mapping[str, Column]) -> dict[str, Array]:
    """The columns as they were written. `fields` gives the shapes of those that are arrays."""
    table, counts = _table(path), _counts(role)
    columns: dict[str, Array] = {}
    for name in table.column_names:
        cells = table[name].combine_chunks()
        is_list = pa.types.is_list(cells.type) or pa.types.is_fixed_size_list(cells.type)
        values = (cells.flatten() if is_list else cells).to_numpy(False, writable=True)
        if name in counts:
            values = _padded(values, columns[counts[name]], fields[name])
        elif name in fields:
            values = values.reshape(len(table), *fields[name].shape)
        columns[name] = values
    return columns


def read_as_text(path: Path) -> list[tuple[str, Array]]:
    """Anyone's Parquet file, cell by cell. A list becomes columns `name[0]`, `name[1]`, ..."""
    table, columns = _table(path), []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        try:
            elements = {name: cells}
            if pa.types.is_nested(cells.type):
                size = pc.min(pc.list_value_length(cells)).as_py() or 0
                labels = [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]
                elements = {each: pc.list_element(cells, at) for at, each in enumerate(labels)}
            columns += [(label, _texts(each)) for label, each in elements.items()]
        except pa.ArrowException:
            continue  # such a column holds no field; if a field is wanted from it, that is said
    return columns


def _texts(cells: Any) -> Array:
    texts = np.empty(len(cells), TEXT)
    for first in range(0, len(cells), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        texts[rows] = cells[rows].cast(pa.string()).fill_null("").to_pylist()
    return texts


def _table(path: Path) -> Any:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged, or is not Parquet ({' '.join(str(error).split())})")


def _counts(role: Role) -> dict[str, str]:
    """For each column that holds a field of a Set, the column with the number of records."""
    return {
        f"{prefix}.{name}.{member}": f"{prefix}.{name}"
        for prefix in _OBSERVATIONS
        for name, field in role.observation.items()
        if isinstance(field, Set)
        for member in field.fields
    }


def _rows(values: Array) -> Any:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), math.prod(values.shape[1:]))


def _records(slots: Array, counts: Array) -> Any:
    """Lists that hold only the slots in use."""
    offsets = np.concatenate([[0], np.cumsum(counts)]) * math.prod(slots.shape[2:])
    present = np.arange(slots.shape[1]) < counts[:, None]
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), slots[present].ravel())


def _padded(records: Array, counts: Array, field: Column) -> Array:
    slots = np.zeros((len(counts), *field.shape), records.dtype)
    if isinstance(field, Choice):
        slots[:] = field.bounds[0]
    slots[np.arange(field.shape[0]) < counts[:, None]] = records.reshape(-1, *field.shape[1:])
    return slots
