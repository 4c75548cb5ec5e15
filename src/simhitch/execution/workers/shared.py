"""Memory that a worker shares with its supervisor."""

import math
import mmap
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from simhitch.contract import Array, SimulatorError
from simhitch.processes.memory import mapped

Result = TypeVar("Result")


class SharedBuffer:
    """Holds one message at a time, of any size. Only its length goes through the connection."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = mapped(descriptor, mmap.PAGESIZE)

    def put(self, message: bytes) -> int:
        if len(message) > len(self._memory):
            self._memory = mapped(self._descriptor, 2 * len(message))
        self._memory[: len(message)] = message
        return len(message)

    def get(self, length: int) -> bytes:
        if length > len(self._memory):
            self._memory = mapped(self._descriptor, length)
        return self._memory[:length]

    def close(self) -> None:
        self._memory.close()


class Heartbeat:
    """Shows which worlds are in a call, and when the worker last got anywhere.

    So the timeout holds for each world's call, however many worlds a worker has, and a crash can
    be put down to the world that caused it.
    """

    WHOLE = -2
    """In place of a world: the call to the simulator as a whole."""
    _PROGRESS = -1

    def __init__(self, descriptor: int, worlds: int, timeout: float | None) -> None:
        self._memory = mapped(descriptor, 8 * (worlds + 2))
        self._slots: Any = memoryview(self._memory).cast("d")
        self._timeout = timeout or math.inf
        self.too_late = f"did not return within {self._timeout:g} s"

    def around(self, function: Callable[..., Result], world: int) -> Callable[..., Result]:
        slots, clock, timeout, progress = self._slots, time.monotonic, self._timeout, self._PROGRESS

        def watched(*arguments: Any) -> Result:
            slots[world] = slots[progress] = clock()
            result = function(*arguments)
            # The supervisor may have been looking elsewhere, and must not judge by that.
            if (now := clock()) - slots[progress] > timeout:
                raise SimulatorError(f"a call {self.too_late}")
            slots[world], slots[progress] = 0.0, now
            return result

        return watched

    def start(self) -> None:
        self._slots[self._PROGRESS] = time.monotonic()

    def pause(self) -> None:
        self._slots[self._PROGRESS] = math.inf

    @property
    def seconds_left(self) -> float:
        elapsed: float = time.monotonic() - self._slots[self._PROGRESS]
        return self._timeout - max(elapsed, 0)

    def suspects(self, addressed: Array) -> Array:
        """The worlds that may have caused a failure: none, if the call was never taken up."""
        busy = np.flatnonzero(self._slots[: self.WHOLE].tolist())
        return busy if len(busy) or not self._slots[self.WHOLE] else addressed

    def close(self) -> None:
        self._slots.release()
        self._memory.close()
