"""An FMU source's options."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self

from simhitch.contract import InputError, unknown
from simhitch.loading.user_code import check_count, check_seconds
from simhitch.sources.outside import Outline

RESTARTS = ("instance", "reset", "process")
_DAY = 86_400


@dataclass(frozen=True)
class Settings:
    """What is left at None is taken from the model description. Times are the model's."""

    step_size: float | None = None
    """The time between decisions."""
    substeps: int = 1
    """Calls of doStep for each decision."""
    start_time: float | None = None
    stop_time: float | None = None
    horizon: int | None = None
    tolerance: float | None = None
    seed_parameter: str | None = None
    """The parameter that gets each episode's seed. By default, any that is called `seed`."""
    restart: str | None = None
    """How an episode begins: with a new instance, by the FMU's own reset, or in a new process."""
    deadline: float = 60.0
    """Seconds on the clock that a reset or a step may take."""

    def __post_init__(self) -> None:
        check_seconds("deadline", self.deadline)
        check_count("substeps", self.substeps)
        if self.horizon is not None:
            check_count("horizon", self.horizon)
        for name in ("step_size", "tolerance", "start_time", "stop_time"):
            if (value := getattr(self, name)) is not None:
                _check_number(name, value)
        if self.restart not in (None, *RESTARTS):
            raise unknown("restart", self.restart, RESTARTS)

    @property
    def substep_size(self) -> float:
        return (self.step_size or 0.0) / self.substeps

    def time_after(self, substeps: int) -> float:
        """Multiplied and not summed, so that rounding does not build up."""
        return (self.start_time or 0.0) + substeps * self.substep_size

    def completed(
        self, description: Any, outline: Outline, task_horizon: int | None, whole_days: bool
    ) -> Self:
        """With nothing left open. A horizon that is given replaces the FMU's default stop time."""

        def chosen(given: float | None, name: str) -> float | None:
            default = getattr(description.defaultExperiment, name, None)
            return float(default) if given is None and default is not None else given

        step_size = chosen(self.step_size, "stepSize")
        if not step_size:
            raise InputError(
                f"{outline.name} suggests no step size; set the option step_size to the time"
                " between decisions"
            )
        start_time = chosen(self.start_time, "startTime") or 0.0
        has_horizon = self.horizon or task_horizon
        stop_time = self.stop_time if has_horizon else chosen(self.stop_time, "stopTime")
        limits = [self.horizon, task_horizon]
        if stop_time is not None and stop_time < math.inf:
            limits.append(math.floor((stop_time - start_time) / step_size + 1e-9))
            if stop_time < start_time or not limits[-1]:
                raise InputError(
                    f"no step of {step_size:g} fits between {start_time:g} and {stop_time:g};"
                    " change step_size or stop_time"
                )
        is_single = description.coSimulation.canBeInstantiatedOnlyOncePerProcess
        completed = dataclasses.replace(
            self,
            step_size=step_size,
            start_time=start_time,
            horizon=min(filter(None, limits), default=None),
            tolerance=chosen(self.tolerance, "tolerance"),
            seed_parameter=self._seed_parameter(outline),
            restart=self.restart or ("reset" if is_single else "instance"),
        )
        return dataclasses.replace(completed, stop_time=completed._end(stop_time, whole_days))

    def _end(self, stop_time: float | None, whole_days: bool) -> float | None:
        """The stop time that the FMU is told, which no step may pass even by rounding."""
        if self.horizon is None:
            return None
        end = self.time_after(self.horizon * self.substeps - 1) + self.substep_size
        if stop_time is not None and stop_time < math.inf:
            end = max(end, stop_time)
        start = self.time_after(0)
        return start + _DAY * math.ceil((end - start) / _DAY) if whole_days else end

    def _seed_parameter(self, outline: Outline) -> str | None:
        if self.seed_parameter is None:
            return outline.options.get("seed_parameter")
        if self.seed_parameter not in outline.start:
            raise unknown("seed_parameter", self.seed_parameter, outline.start)
        return self.seed_parameter


def _check_number(name: str, value: Any) -> None:
    least = -math.inf if name.endswith("_time") else 0
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not value > least or (value == math.inf and name != "stop_time"):
        due = "a positive number" if least == 0 else "a finite number"
        raise InputError(f"{name} must be {due}, not {value!r}")
