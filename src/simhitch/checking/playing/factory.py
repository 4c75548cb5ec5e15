"""Turns a source into instances, each with the driver of its API."""

import copy

from simhitch.checking.drivers.agents import AecDriver, ParallelDriver, RllibDriver
from simhitch.checking.drivers.base import Conventions, Driver, SingleDriver
from simhitch.checking.drivers.contract import ContractDriver
from simhitch.contract import Simulator
from simhitch.loading.user_code import check_count
from simhitch.sources import registry
from simhitch.sources.opening import (
    adapt,
    can_copy,
    env_factory,
    is_built,
    makes_batches,
    open_source,
)
from simhitch.sources.source import Source
from simhitch.stepping.worlds import World, Worlds

_DRIVERS: dict[str, type[Driver]] = {
    "GymWorld": SingleDriver,
    "ParallelWorld": ParallelDriver,
    "AecWorld": AecDriver,
    "RllibWorld": RllibDriver,
}


class Factory:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.conventions = Conventions()
        self.horizon: int | None = None
        """The time limit that an option adds."""
        self.outside = bool(registry.feature(source.origin, "OPAQUE"))
        """Whether it may run in another program, which two instances would have to share."""
        self.target = None if self.outside else registry.locate(source.origin, source.options)
        self.is_simulator = isinstance(self.target, Simulator) or makes_batches(self.target)
        self.is_unique = False
        """Whether it is an instance that cannot be copied."""
        if not (self.outside or self.is_simulator):
            self._make, self._adapter_options = env_factory(self.target, source.options)
            if (horizon := self._adapter_options.get("horizon")) is not None:
                self.horizon = check_count("horizon", horizon)
        if not self.outside and is_built(self.target):
            self._keep_pristine()

    def open(self) -> Driver:
        if self.outside or self.is_simulator:
            simulator = open_source(self.source, 1)
            return ContractDriver(
                simulator, simulator if self.is_simulator else None, self.conventions
            )
        raw, options = self._make(), self._adapter_options
        adapter = None if isinstance(raw, World) else registry.load(raw, options)
        if driver := _DRIVERS.get(getattr(getattr(adapter, "func", None), "__name__", "")):
            return driver(raw, self.conventions)
        adapted = adapt(raw, options)
        simulator = adapted if isinstance(adapted, Simulator) else Worlds.of(lambda: adapted, 1)
        return ContractDriver(simulator, raw, self.conventions)

    def _keep_pristine(self) -> None:
        """An instance is never played itself, if copies of it can be."""
        self.is_unique = self.is_simulator or not can_copy(self.target)
        self._make = lambda: self.target if self.is_unique else copy.deepcopy(self.target)
