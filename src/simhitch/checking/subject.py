"""Turns a source into instances, each with the driver of its API."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from simhitch.checking.drivers.agents import AecDriver, ParallelDriver, RllibDriver
from simhitch.checking.drivers.base import Driver, Habits, SingleDriver
from simhitch.checking.drivers.contract import ContractDriver
from simhitch.contract import Simulator
from simhitch.execution.adapt import adapt, adapter_for
from simhitch.execution.resolve import can_copy, is_python_source, locate, open_source, raw_factory
from simhitch.loading.user_code import check_count, unescaped
from simhitch.stepping.worlds import Worlds

_DRIVERS: dict[str, type[Driver]] = {
    "GymWorld": SingleDriver,
    "ParallelWorld": ParallelDriver,
    "AecWorld": AecDriver,
    "RllibWorld": RllibDriver,
}


class Subject:
    def __init__(self, source: Any, options: Mapping[str, Any]) -> None:
        self.source, self.options = source, options
        self.habits = Habits()
        self.horizon: int | None = None
        """The time limit that an option adds."""
        self.outside = not is_python_source(source)
        """Whether it may run in another program, which two instances would have to share."""
        self.target = None if self.outside else locate(source)
        self.is_simulator = isinstance(self.target, Simulator) or (
            inspect.isclass(self.target) and issubclass(self.target, Simulator)
        )
        self.is_unique = False
        """Whether it is an instance that cannot be copied."""
        if not (self.outside or self.is_simulator):
            self._make, self._adapter_options = raw_factory(self.target, unescaped(options))
            if (horizon := self._adapter_options.get("horizon")) is not None:
                self.horizon = check_count("horizon", horizon)
        is_factory = callable(self.target) and not hasattr(self.target, "step")
        if not (self.outside or is_factory or inspect.isclass(self.target)):
            self._keep_pristine()

    def open(self) -> Driver:
        if self.outside or self.is_simulator:
            simulator = open_source(self.source, 1, self.options)
            return ContractDriver(simulator, simulator if self.is_simulator else None, self.habits)
        raw, options = self._make(), self._adapter_options
        # An environment that needs decoding is judged by what comes out of that.
        adapter = "" if "protobuf" in options else adapter_for(raw, options.get("agents")).__name__
        if adapter in _DRIVERS:
            return _DRIVERS[adapter](raw, self.habits)
        return ContractDriver(Worlds([adapt(raw, options)]), raw, self.habits)

    def _keep_pristine(self) -> None:
        """An instance is never played itself, if copies of it can be."""
        self.is_unique = self.is_simulator or not can_copy(self.target)
        self._make = lambda: self.target if self.is_unique else copy.deepcopy(self.target)
