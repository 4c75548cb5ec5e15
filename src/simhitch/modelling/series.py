"""Reads one field's values over time from a CSV file."""

from pathlib import Path

from simhitch.contract import Array, Column, InputError, SampleTime
from simhitch.files.columns import headings, lacks
from simhitch.files.tables import read_table
from simhitch.files.timeline import TIME_HEADINGS, read_timeline


def read_series(path: Path, name: str, field: Column, clock: SampleTime) -> tuple[Array, Array]:
    """The times, in order and in the clock's unit, and the values.

    Times of day count from midnight, and dates from the first row.
    """
    wanted = headings(name, field)
    labels = [each for each in TIME_HEADINGS if each not in wanted]
    table = read_table(path, wanted, optional=labels, units=[getattr(field, "unit", "")])
    if not any(each in table for each in labels):
        raise InputError(f"{path} {lacks(['time'], table.header)}")
    line = read_timeline(table, labels, regular=False, sample_time=clock)
    table = table.select(line.order)
    if not line.joined.all():
        raise InputError(
            f"{table.where(int(line.joined.argmin()) + 1)}: the time starts again; keep one run,"
            " or let the time count on"
        )
    return line.time + line.since_midnight, table.values(name, field)
