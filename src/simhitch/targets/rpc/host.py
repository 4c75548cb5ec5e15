"""What all of a server's connections share."""

import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simhitch.contract import Simulator
from simhitch.targets.rpc.plain import PlainWorld

PATIENCE = 1.0
"""Seconds after which a call no longer holds up the others."""


class Host:
    def __init__(self, make: Callable[[int], Simulator], most_worlds: int, isolated: bool) -> None:
        self.make = make
        self.most_worlds = most_worlds
        with make(1) as trial:
            spec = trial.spec
        # A client cannot set the source's options.
        training = {name: value for name, value in spec.training.items() if name != "options"}
        self.spec = dataclasses.replace(spec, batch=min(spec.batch, most_worlds), training=training)
        self.worlds: dict[str, PlainWorld] = {}
        self.registry = threading.Lock()
        """Held while a world changes hands."""
        self._patience = 0.0 if isolated else PATIENCE
        self._free = threading.Condition()
        self._overdue = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Simulators in one process share the global random generators, so they take turns."""
        with self._free:
            while (left := self._overdue - time.monotonic()) > 0:
                self._free.wait(left)
            self._overdue = mine = time.monotonic() + self._patience
        try:
            yield
        finally:
            with self._free:
                if self._overdue == mine:
                    self._overdue = 0.0
                    self._free.notify_all()
