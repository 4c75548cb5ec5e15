"""What the two generations of Alpyne have in common."""

import datetime
import math
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from simhitch.contract import InputError, unknown
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import check_count, check_seconds
from simhitch.stepping.worlds import Record

TIME_UNITS = ("MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR")


@dataclass(frozen=True)
class Settings:
    """An AnyLogic source's options. An engine setting left at None is the experiment's own."""

    deadline: float = 60.0
    """Seconds that a reset or a step may take."""
    horizon: int | None = None
    time_unit: str | None = None
    start_time: float | None = None
    stop_time: float | None = None
    start_date: datetime.date | str | None = None
    stop_date: datetime.date | str | None = None
    java: str | None = None
    java_options: Sequence[str] | str = ()
    logs: PathLike | None = None
    """A folder in which to keep the server's logs."""

    def __post_init__(self) -> None:
        check_seconds("deadline", self.deadline)
        if self.horizon is not None:
            check_count("horizon", self.horizon)
        if self.time_unit is not None and str(self.time_unit).upper() not in TIME_UNITS:
            raise unknown("time_unit", self.time_unit, TIME_UNITS)
        engine = self.engine
        if {"stop_time", "stop_date"} <= engine.keys():
            raise InputError("give stop_time or stop_date, not both")
        # The server would swap these, and say nothing.
        if engine.get("stop_time", math.inf) <= engine.get("start_time", 0):
            raise InputError("stop_time must be later than start_time")
        if engine.get("stop_date", "9") <= engine.get("start_date", ""):
            raise InputError("stop_date must be later than start_date")

    @property
    def engine(self) -> dict[str, Any]:
        """The engine settings that are given, by the server's names."""
        given = {
            "units": self.time_unit and self.time_unit.upper(),
            "start_time": _time("start_time", self.start_time),
            "stop_time": _time("stop_time", self.stop_time),
            "start_date": _date("start_date", self.start_date),
            "stop_date": _date("stop_date", self.stop_date),
        }
        return {name: value for name, value in given.items() if value is not None}

    @property
    def java_arguments(self) -> list[str]:
        given = self.java_options
        return [*map(str, given)] if isinstance(given, list | tuple) else shlex.split(str(given))


class Slot(NamedTuple):
    """One entry of a model's schema."""

    declared: str
    """Its type, in the server's words."""
    kind: type | None
    """float, int or bool; None for anything else."""
    axes: int = 0
    default: Any = None
    unit: str = ""


class Outcome(NamedTuple):
    """Where a run has paused or ended. The observation is as the server wrote it."""

    observation: Record
    status: int
    time: float


class Session(ABC):
    """One run of a model. Every call returns or raises within the deadline."""

    configuration: Mapping[str, Slot]
    observation: Mapping[str, Slot]
    action: Mapping[str, Slot]
    outputs: Mapping[str, Slot]
    stop_time: float
    """The experiment's own."""

    @abstractmethod
    def reset(self, seed: int, configuration: Record) -> Outcome: ...

    @abstractmethod
    def step(self, action: Record) -> Outcome: ...

    @abstractmethod
    def read_outputs(self, names: Sequence[str]) -> Record: ...

    @abstractmethod
    def close(self) -> None: ...


def _time(name: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        if not isinstance(value, bool) and float(value) >= 0:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a number that is not negative, not {value!r}")


def _date(name: str, value: Any) -> str | None:
    """In the one format that both generations read. A date with no zone is in UTC."""
    if value is None:
        return None
    try:
        moment = datetime.datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(f"{name} must be a date like 2024-01-31T08:00, not {value!r}") from None
    return f"{moment.astimezone(datetime.UTC) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%S}Z"
