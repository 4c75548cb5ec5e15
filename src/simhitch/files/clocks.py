"""Reads a table's column of times: numbers, times of day, or dates in any order."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from dateutil import parser

from simhitch.contract import Array, InputError
from simhitch.contract.errors import say_mended
from simhitch.files.columns import Table

HOUR, DAY = 3600, 86_400

_NOT_A_NUMBER = re.compile(r"[:/a-df-z]|\d-\d|\..*\.", re.IGNORECASE)
_TIME_OF_DAY = re.compile(
    r"(^\d+|(?<!\d)\d\d?):([0-5]?\d)(?::([0-5]?\d|60))?([.,]\d+)?(?!\d)(?: ?([ap])\.?m\b\.?)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])"
    r"(?:([0-2]\d|3[01])(?:[T _]?([01]\d|2[0-4])([0-5]\d)?([0-5]\d)?)?)?((?:\.\d+)?Z?)"
)
_LEADING_NUMBER = re.compile(r"(?<![\d/.:-])(\d\d?)[-/.]\d\d?(?![\d:])")
_MONTH_AND_NUMBER = re.compile(r"([a-z]{3,9})[-/ ']+(\d\d)", re.IGNORECASE)
_SERIAL_DAYS = 36_526, 55_153  # the years 2000 to 2050, as a spreadsheet counts days
_EPOCH, _SERIAL_EPOCH = datetime(1970, 1, 1), 25_569
_NO_YEAR = datetime(1904, 1, 1)  # a leap year that no log has


class Clock(NamedTuple):
    """One way to read the column."""

    time: Array
    """In seconds, unless the column holds plain numbers."""
    date: Array | None = None
    """The same for rows that have the same date. None for plain numbers."""
    has_year: bool = False
    is_local: bool = False
    """Whether it may change for summer time."""
    is_unusual: bool = False
    """Whether another reading that fits as well is to be preferred."""


def time_of_day(cell: str) -> float | None:
    """The seconds since midnight, if the cell holds a time and no date."""
    found = _TIME_OF_DAY.fullmatch(cell)
    return _seconds(found) if found else None


def read_clocks(table: Table, name: str, cells: Array) -> list[Clock]:
    """Every way in which all the cells can be read."""
    if _is_compact(cells):
        return _from_dates(table, cells, map(_expanded, cells))
    if _NOT_A_NUMBER.search(cells[0]):
        return _from_dates(table, cells, iter(cells))
    time = table.numbers(name)
    could_be_days = "date" in name or (not table.unit(name) and (time % 1).any())
    if could_be_days and _SERIAL_DAYS[0] < time.min() and time.max() < _SERIAL_DAYS[1]:
        note = f"{table.path}: times such as {cells[0]} are read as a spreadsheet's day numbers"
        say_mended(note)
        seconds = np.round((time - _SERIAL_EPOCH) * DAY, 3)
        return [Clock(seconds, seconds // DAY, has_year=True, is_local=True)]
    return [Clock(time)]


def is_clock_change(before: float, after: float, shift: int) -> bool:
    """Whether, somewhere, clocks moved by `shift` seconds between these two local times."""
    first = _EPOCH + timedelta(seconds=before)
    second = (_EPOCH + timedelta(seconds=after)).replace(fold=1)
    offsets = ((zone.utcoffset(first), zone.utcoffset(second)) for zone in _zones())
    return any(old is not None and new == old + timedelta(seconds=shift) for old, new in offsets)


@cache
def _zones() -> list[ZoneInfo]:
    return list(map(ZoneInfo, available_timezones()))


def _is_compact(cells: Array) -> bool:
    """Whether they are like 20250131. Six digits may be a counter, unless the year changes."""
    is_counter = len(cells[0]) == 6 and cells[0][:4] == cells[-1][:4]
    return not is_counter and all(map(_COMPACT.fullmatch, cells))


def _expanded(cell: str) -> str:
    year, month, day, *time, rest = _COMPACT.findall(cell)[0]
    return f"{year}-{month}-{day or '01'} {':'.join(each or '00' for each in time)}{rest}"


def _from_dates(table: Table, cells: Array, texts: Iterator[str]) -> list[Clock]:
    """The parser is slow and knows no 24:00, so it gets each date once, at midnight."""
    dates: dict[str, int] = {}
    date, seconds = np.empty(len(cells), np.int32), np.zeros(len(cells))
    for row, text in enumerate(texts):
        if found := _TIME_OF_DAY.search(text):
            seconds[row] = _seconds(found)
            text = f"{text[: found.start()]}00:00{text[found.end() :]}"
            if seconds[row] > DAY and text != "00:00":  # alone, it may be a duration
                raise _not_a_time(table, cells, row)
        date[row] = dates.setdefault(text, len(dates))
    written = _with_years(list(dates))
    clocks, failures = [], []
    for first in ("month", "day", "year") if _LEADING_NUMBER.search(written[0]) else ("month",):
        moments = [_moment(text, first) for text in written]
        if None in moments:
            failures.append(int((date == moments.index(None)).argmax()))
            continue
        midnights = np.array([_since_epoch(each) for each in moments if each])
        has_year = all(each and each.year != _NO_YEAR.year for each in moments)
        is_local = has_year and not any(each and each.utcoffset() is not None for each in moments)
        clocks.append(Clock(midnights[date] + seconds, date, has_year, is_local, first == "year"))
    if not clocks:
        raise _not_a_time(table, cells, max(failures))
    return clocks


def _seconds(found: re.Match[str]) -> float:
    hours, minutes, seconds, fraction, half = found.groups("")
    part = float(fraction.replace(",", ".") or 0)
    if fraction and not seconds:  # a spreadsheet's mm:ss.0
        return float(hours) * 60 + int(minutes) + part
    hour = float(hours) % 12 + 12 * (half in "pP") if half else float(hours)
    return hour * HOUR + int(minutes) * 60 + int(seconds or 0) + part


def _with_years(dates: list[str]) -> list[str]:
    """Apr-24 is a month where May-24 follows it, and a day where Apr-25 does."""
    months = [found.groups() for each in dates if (found := _MONTH_AND_NUMBER.fullmatch(each))]
    if len(months) < len(dates) or any(a[0] == b[0] for a, b in pairwise(months)):
        return dates
    return [f"01-{month}-{year}" for month, year in months]


def _moment(text: str, first: str) -> datetime | None:
    """None if it is no date, or if its leading number cannot be its `first` part."""
    leading = _LEADING_NUMBER.search(text)
    try:
        moment = parser.parse(
            text,
            default=_NO_YEAR,
            dayfirst=bool(leading) and first == "day",
            yearfirst=bool(leading) and first == "year",
            tzinfos=lambda _, offset: offset,
        )
        moment.utcoffset()  # which refuses one of more than a day
    except (ValueError, ArithmeticError):
        return None
    # The parser swaps the parts of a date that is otherwise impossible, without a word.
    return None if leading and getattr(moment, first) % 100 != int(leading[1]) else moment


def _since_epoch(moment: datetime) -> float:
    elapsed = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or timedelta())
    return elapsed.total_seconds()


def _not_a_time(table: Table, cells: Array, row: int) -> InputError:
    return InputError(
        f"{table.where(row)}: {cells[row][:40]!r} is not a date or a time like those above it"
    )
