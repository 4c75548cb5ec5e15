"""Puts a table's rows in order of episode and time, and splits it at its gaps."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simhitch.contract import Array, InputError, SampleTime
from simhitch.contract.errors import say_mended
from simhitch.files.clocks import DAY, HOUR, Clock, is_clock_change, read_clocks, time_of_day
from simhitch.files.columns import Table

EPISODE_HEADINGS = ("episode", "batch", "run")
TIME_HEADINGS = ("timestamp", "datetime", "time", "date", "t", "step")
_TOLERANCE = 0.5  # of the usual interval
_STEPS = "steps"


@dataclass(frozen=True)
class Timeline:
    """The arrays are in the new order of the rows."""

    order: Array
    time: Array
    """Numbers count as they are written, and dates from their episode's first row."""
    joined: Array
    """For each row but the last, whether the next one is of the same episode."""
    unit: str = ""
    since_midnight: float = 0.0
    """When the first row is, if the table has times of day and no dates."""
    notes: tuple[str, ...] = ()
    irregularities: int = 0
    """Gaps and rows out of order. Of several ways to read the times, the best has the fewest."""
    fault: str | None = None

    @property
    def episode(self) -> Array:
        return np.append(0, np.cumsum(~self.joined))

    @property
    def intervals(self) -> Array:
        return np.diff(self.time)

    @property
    def backward(self) -> Array:
        return self.joined & (self.intervals < 0)

    @property
    def usual(self) -> float:
        forward = self.intervals[self.joined & (self.intervals > 0)]
        return float(np.quantile(forward, 0.5, method="lower")) if len(forward) else 0.0

    def noting(self, note: str, irregularities: int = 0) -> "Timeline":
        total = self.irregularities + irregularities
        return replace(self, notes=(*self.notes, note), irregularities=total)


def read_timeline(
    table: Table, labels: Collection[str], regular: bool, sample_time: SampleTime | None = None
) -> Timeline:
    """`labels` are the headings that may be used. With `regular`, rows must be evenly spaced.

    The times are in the unit of `sample_time`. Without one, dates give seconds.
    """
    present = [each for each in labels if each in table]
    episode = np.zeros(len(table), np.int64)
    if label := next((each for each in EPISODE_HEADINGS if each in present), None):
        numbers: dict[str, int] = {}
        episode[:] = [numbers.setdefault(cell, len(numbers)) for cell in table.texts(label)]
    if name := next((each for each in TIME_HEADINGS if each in present), None):
        line = _timed(table, name, "date" in present, episode, regular)
    else:
        line = _counted(table, episode)
    if sample_time:
        line = _in_unit_of(sample_time, line, table, regular)
    for note in line.notes:
        say_mended(note)
    return line


def _timed(table: Table, name: str, has_date: bool, episode: Array, regular: bool) -> Timeline:
    cells = table.texts(name)
    if name != "date" and has_date and time_of_day(cells[0]) is not None:
        cells = table.texts("date") + " " + cells
    clocks = read_clocks(table, name, cells)
    line = _Log(table, cells, episode, regular).best(clocks)
    if clocks[0].date is None:
        return replace(line, unit=_STEPS if name == "step" else table.unit(name))
    return replace(line, unit="s", since_midnight=time_of_day(cells[line.order[0]]) or 0.0)


def _counted(table: Table, episode: Array) -> Timeline:
    order = np.argsort(episode, kind="stable")
    episode = episode[order]
    time = np.arange(len(order), dtype=float) - np.searchsorted(episode, episode)
    line = Timeline(order, time, np.diff(episode) == 0, _STEPS)
    return line.noting(
        f"{table.path} has no column 'time', so a gap between its rows cannot be noticed"
    )


def _in_unit_of(sample_time: SampleTime, line: Timeline, table: Table, regular: bool) -> Timeline:
    """Numbers without a unit are taken to have that of the sample time."""
    if line.unit == _STEPS:
        factor = sample_time.value
    elif line.unit in ("", sample_time.unit):
        factor = 1.0
    elif (seconds := SampleTime(1, line.unit.lower()).seconds) and sample_time.seconds:
        factor = seconds * sample_time.value / sample_time.seconds
    else:
        raise InputError(
            f"{table.path}: its times are in {line.unit!r}, and a step is {sample_time}; give both"
            " a unit such as s, min or h"
        )
    time, since_midnight = line.time * factor, line.since_midnight * factor
    line = replace(line, time=time, since_midnight=since_midnight, unit=sample_time.unit)
    if not regular or not line.usual or math.isclose(line.usual, sample_time.value, rel_tol=0.1):
        return line
    return line.noting(
        f"{table.path}: its rows are {SampleTime(line.usual, line.unit)} apart, and each is read as"
        f" one step, though the sample time is {sample_time}"
    )


@dataclass(frozen=True)
class _Log:
    table: Table
    cells: Array
    episode: Array
    regular: bool

    def best(self, clocks: list[Clock]) -> Timeline:
        """The most regular way to read the times, if there is only one."""
        found = [(min(self._readings(each), key=_rank), each.is_unusual) for each in clocks]
        found.sort(key=lambda each: (_rank(each[0]), each[1], each[0].time.max()))
        (best, is_unusual), *others = found
        if best.fault:
            raise InputError(best.fault)
        for line, is_also_unusual in others:
            pairs = (line.order, best.order), (line.time, best.time), (line.joined, best.joined)
            is_rival = (_rank(line), is_also_unusual) == (_rank(best), is_unusual)
            if is_rival and not all(np.array_equal(*each) for each in pairs):
                raise InputError(
                    f"{self.table.where(0)}: dates such as {self.cells[0]!r} could have the day or"
                    " the month first; write them as year-month-day"
                )
        return best

    def _readings(self, clock: Clock) -> Iterator[Timeline]:
        """As a clock that passes midnight, and as it stands. In a tie, the first wins."""
        line = self._oldest_first(clock)
        lines = [line]
        if clock.date is not None and line.backward.any():
            lines.insert(int(clock.has_year), self._past_midnight(line, clock.date, clock.has_year))
        for each in lines:
            each = self._without_summer_time(each) if clock.is_local else each
            each = self._split_at_gaps(self._forward(each, may_restart=not clock.has_year))
            if clock.date is not None:
                episode = each.episode
                first = each.time[np.searchsorted(episode, episode)]
                each = replace(each, time=np.round(each.time - first, 6))
            yield each

    def _oldest_first(self, clock: Clock) -> Timeline:
        order = np.argsort(self.episode, kind="stable")
        line = Timeline(order, clock.time[order], np.diff(self.episode[order]) == 0)
        if np.sign(line.intervals[line.joined]).sum() >= 0:
            return line
        order = np.lexsort((-np.arange(len(order)), self.episode))
        note = f"{self.table.path} has its newest row first, so it is read from the bottom up"
        return replace(line, order=order, time=clock.time[order]).noting(note)

    def _past_midnight(self, line: Timeline, date: Array, is_dated: bool) -> Timeline:
        """A night shift has no dates, or has the date on which it began."""
        same_date = line.joined & (np.diff(date[line.order]) == 0)
        least = HOUR if is_dated or not self.regular else 0  # less may be the end of summer time
        wraps = same_date & (line.intervals < -least)
        days = np.append(0, np.cumsum(wraps))
        days -= np.maximum.accumulate(np.where(np.append(False, same_date), 0, days))
        line = replace(line, time=line.time + DAY * days)
        if not is_dated or not wraps.any():
            return line
        return line.noting(f"{self._step(line, wraps)}, which is read as the next day")

    def _without_summer_time(self, line: Timeline) -> Timeline:
        intervals, usual = line.intervals, line.usual
        margin = _TOLERANCE * min(usual, HOUR) if self.regular else -1
        ahead = abs(intervals - usual - HOUR) <= margin
        back = (abs(intervals - usual + HOUR) <= margin) | ((intervals < 0) & (intervals > -HOUR))
        shifts = HOUR * (line.joined & ahead) - HOUR * (line.joined & back)
        if np.count_nonzero(shifts) > 1000 + len(shifts) // 100:  # disorder, and slow to look up
            return line
        for at in np.flatnonzero(shifts):
            shifts[at] *= is_clock_change(line.time[at], line.time[at + 1], int(shifts[at]))
        if not shifts.any():
            return line
        note = f"{self._step(line, shifts != 0)}, which is read as a change to or from summer time"
        return replace(line, time=line.time - np.append(0, np.cumsum(shifts))).noting(note)

    def _forward(self, line: Timeline, may_restart: bool) -> Timeline:
        """A clock that starts again begins an episode. Rows that are out of order are sorted."""
        backward = line.backward
        if not (count := int(backward.sum())):
            return line
        step = self._step(line, backward)
        firsts = np.flatnonzero(np.append(True, backward | ~line.joined))
        again = np.flatnonzero(backward) + 1
        earlier = firsts[np.searchsorted(firsts, again) - 1]
        if may_restart and ((line.time[again] <= line.time[earlier]) & (again - earlier > 1)).all():
            note = f"{step}, so a new episode begins there ({count:,} in all)"
            return replace(line, joined=line.joined & ~backward).noting(note, count)
        order = np.lexsort((line.time, line.episode))
        note = f"{step}, so the rows are sorted by time"
        return replace(line, order=line.order[order], time=line.time[order]).noting(note, count)

    def _split_at_gaps(self, line: Timeline) -> Timeline:
        if not self.regular:
            return line
        intervals, usual = line.intervals, line.usual
        remedy = "or add a column 'episode' that changes where a new episode begins"
        if (twice := line.joined & (intervals == 0)).any():
            row = line.order[twice.argmax() + 1]
            fault = f"the time {self.cells[row]} comes twice; delete one row, {remedy}"
            return replace(line, fault=f"{self.table.where(row)}: {fault}")

        def described(where: Array) -> str:
            ratio = intervals[where.argmax()] / usual
            return f"{self._step(line, where)}, which is {ratio:.3g} times the usual step"

        if (short := line.joined & (intervals < usual * (1 - _TOLERANCE))).any():
            return replace(line, fault=f"{described(short)}; mend the rows, {remedy}")
        gaps = line.joined & (intervals > usual * (1 + _TOLERANCE))
        if not (count := int(gaps.sum())):
            return line
        note = f"{described(gaps)}; a new episode begins after each gap ({count:,} in all)"
        return replace(line, joined=line.joined & ~gaps).noting(note, count)

    def _step(self, line: Timeline, where: Array) -> str:
        """The first of some intervals, for a message."""
        rows = line.order[where.argmax() :][:2]
        before, after = self.cells[rows]
        return f"{self.table.where(rows[1])}: the time goes from {before} to {after}"


def _rank(line: Timeline) -> tuple[bool, int]:
    return line.fault is not None, 0 if line.fault else line.irregularities
