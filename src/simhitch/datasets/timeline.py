"""Puts a log's rows in order of episode and time, and finds its gaps."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from dateutil import parser

from simhitch.contract import Array, InputError
from simhitch.contract.errors import say_mended
from simhitch.execution.jobs import steps_within
from simhitch.files.tables import Table

EPISODE_HEADINGS = ("episode", "batch", "run")
TIME_HEADINGS = ("timestamp", "datetime", "time", "date", "t", "step")
_YEAR_FIRST = re.compile(r"\d{4}")
_DATE = re.compile(r"[:/a-df-z]|\d-\d|\..*\.", re.IGNORECASE)  # what no number has
_TIME_OF_DAY = re.compile(r"\d\d?:[\d:.,]+( ?[ap]m)?", re.IGNORECASE)
_SERIAL_DAYS = 36_526, 55_153  # the years 2000 to 2050, as a spreadsheet counts days
_SOME_DAY = datetime(2000, 1, 1)  # for a time of day that has no date
_TOLERANCE = 0.5  # of the usual interval


class Timeline(NamedTuple):
    """Each array has an entry for each row, in the new order."""

    order: Array
    episode: Array
    time: Array


def read_timeline(table: Table, names: Sequence[str], regular: bool) -> Timeline:
    """`names` are the headings that may be used. With `regular`, rows must be evenly spaced."""
    episode = np.zeros(len(table), np.int64)
    if label := next((each for each in EPISODE_HEADINGS if each in names and each in table), None):
        numbers: dict[str, int] = {}
        episode[:] = [numbers.setdefault(cell, len(numbers)) for cell in table.texts(label)]
    clocks = [each for each in TIME_HEADINGS if each in names and each in table]
    if not clocks:
        note = f"{table.path} has no column 'time', so a gap between its rows cannot be noticed"
        say_mended(note)
        order = np.argsort(episode, kind="stable")
        return Timeline(order, episode[order], steps_within(episode[order]).astype(float))
    cells = table.texts(clocks[0])
    if clocks[:2] == ["time", "date"] and _TIME_OF_DAY.fullmatch(cells[0]):
        cells = [f"{date} {time}" for date, time in zip(table.texts("date"), cells, strict=True)]
    if _DATE.search(cells[0]):
        return _only_sound(table, cells, _from_dates(table, cells, episode), regular)
    time = table.numbers(clocks[0])
    line = _ordered(episode, time)
    if _SERIAL_DAYS[0] < time.min() and time.max() < _SERIAL_DAYS[1] and (time % 1).any():
        note = f"{table.path}: times such as {cells[0]} are read as a spreadsheet's day numbers"
        say_mended(note)
        line = _elapsed(episode, np.round(time * 86_400, 3))
    return _only_sound(table, cells, [line], regular)


def _ordered(episode: Array, time: Array) -> Timeline:
    order = np.lexsort((time, episode))
    return Timeline(order, episode[order], time[order])


def _elapsed(episode: Array, seconds: Array) -> Timeline:
    """With times counted from each episode's first row."""
    order, episode, time = _ordered(episode, seconds)
    return Timeline(order, episode, np.round(time - time[np.searchsorted(episode, episode)], 6))


def _from_dates(table: Table, cells: Sequence[str], episode: Array) -> list[Timeline]:
    """With the month first and, where that differs, with the day first."""
    readings: list[Timeline] = []
    for day_first in [False] if all(map(_YEAR_FIRST.match, cells)) else [False, True]:
        moments = [_moment(table, row, cell, day_first) for row, cell in enumerate(cells)]
        seconds = np.array([(each - moments[0]).total_seconds() for each in moments])
        line = _elapsed(episode, seconds)
        if not any(np.array_equal(line, each) for each in readings):
            readings.append(line)
    return readings


def _moment(table: Table, row: int, cell: str, day_first: bool) -> datetime:
    try:
        try:
            moment = datetime.fromisoformat(cell)  # which is a hundred times faster
        except ValueError:
            day_first &= not _YEAR_FIRST.match(cell)
            moment = parser.parse(
                cell, default=_SOME_DAY, dayfirst=day_first, tzinfos=lambda _, offset: offset
            )
    except (ValueError, OverflowError):
        raise InputError(f"{table.where(row)}: {cell[:40]!r} is not a date or a time") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _only_sound(
    table: Table, cells: Sequence[str], readings: Sequence[Timeline], regular: bool
) -> Timeline:
    """The one way to read the times in which they have no fault."""
    readings = sorted(readings, key=lambda each: each.time.max())
    faults = [_fault(table, cells, each, regular) for each in readings]
    if all(faults):
        raise InputError(faults[0])
    if len(faults) > 1 and not any(faults):
        raise InputError(
            f"{table.where(0)}: dates such as {cells[0]!r} could have the day or the month first;"
            " write them as year-month-day"
        )
    return readings[faults.index(None)]


def _fault(table: Table, cells: Sequence[str], line: Timeline, regular: bool) -> str | None:
    within = np.flatnonzero(np.diff(line.episode) == 0)
    if not regular or not len(within):
        return None
    intervals = np.diff(line.time)[within]
    usual = np.quantile(intervals, 0.5, method="lower")
    wrong = (intervals == 0) if not intervals.all() else abs(intervals - usual) > _TOLERANCE * usual
    if not wrong.any():
        return None
    first = wrong.argmax()
    before, row = line.order[within[first] : within[first] + 2]
    remedy = "or add a column 'episode' that changes where a new stretch begins"
    if intervals[first] == 0:
        return f"{table.where(row)}: the time {cells[row]} comes twice; delete one row, {remedy}"
    kind = "a gap" if intervals[first] > usual else "a short interval"
    return (
        f"{table.where(row)}: {kind} from {cells[before]} to {cells[row]}, which is"
        f" {intervals[first] / usual:.3g} times the usual step; mend the rows, {remedy}"
    )
