"""Reads one field's values over time from a CSV file."""

from pathlib import Path

from simhitch.contract import Array, Column, SampleTime
from simhitch.files.columns import headings
from simhitch.files.tables import read_table


def read_series(path: Path, name: str, field: Column, clock: SampleTime) -> tuple[Array, Array]:
    """The times, in the clock's unit, and the values."""
    table = read_table(path, ["time", *headings(name, field)])
    return table.numbers("time"), table.values(name, field)
