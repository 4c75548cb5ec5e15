"""Every call into the user's code goes through a guard, which survives errors and hangs.

It interrupts a hang by a signal, where there is one. What that cannot reach (a loop in C, a
segfault) is left to the watchdog in the parent process, which reads the guard's heartbeat.
"""

import math
import signal
import struct
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import gymnasium

from simhitch.checking.inspection.locations import Location, innermost

Result = TypeVar("Result")

_FIRST_CALL = 3  # times the limit: a first call may compile code or start a server
_SHORTEST_LIMIT = 0.3
_HEARTBEAT = struct.Struct("dd?qq16s32s")
HEARTBEAT_SIZE = _HEARTBEAT.size
_WRAPPERS = tuple(str(Path(gymnasium.__file__).parent / each) for each in ("wrappers", "utils"))


class Call(NamedTuple):
    method: str
    maybe_illegal: bool = False
    """Whether it may not be legal, so that its failure proves nothing."""
    seed: int = -1
    step: int = 0
    policy: str = ""


class Heartbeat(NamedTuple):
    """The latest call, and the time by which it is due; infinite once it has returned."""

    due: float
    limit: float
    call: Call

    @classmethod
    def read(cls, memory: Any) -> Self:
        due, limit, maybe_illegal, seed, step, *texts = _HEARTBEAT.unpack_from(memory)
        method, policy = (each.rstrip(b"\0").decode() for each in texts)
        return cls(due or math.inf, limit, Call(method, maybe_illegal, seed, step, policy))


class Failure(NamedTuple):
    """A call that did not return."""

    method: str
    cause: str
    hung: bool = False
    location: Location | None = None
    in_wrapper: bool = False
    """Whether one of Gymnasium's own wrappers raised."""

    def preventing(self, source: str) -> str:
        """The message for a failure to load or make it."""
        place = f" ({self.location.file}, line {self.location.line})" if self.location else ""
        return f"cannot {self.method or 'load'} {source}: it {self.cause}{place}"


class CallFailedError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.method}() {failure.cause}")
        self.failure = failure


class _Overdue(BaseException):
    """Not an `Exception`, so that the environment's own handlers let it through."""


class Guard:
    def __init__(self, timeout: float, memory: Any) -> None:
        self.warned_at: Location | None = None
        self.waited = 0.0
        """Seconds spent on the first hang, which the budget does not count."""
        self.packages: tuple[str, ...] = ()
        """Where the environment's code lies, so that a failure is located there."""
        self._timeout = timeout
        self._memory = memory
        self._slowest: dict[str, float] = {}
        self._calling = False
        self._can_interrupt = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        self._can_interrupt = is_main and hasattr(signal, "setitimer")
        earlier = signal.signal(signal.SIGALRM, self._interrupt) if self._can_interrupt else None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.simplefilter("always", RuntimeWarning)
                warnings.showwarning = self._note_warning  # type: ignore[assignment]
                yield
        finally:
            if earlier is not None:
                signal.signal(signal.SIGALRM, earlier)

    def call(self, call: Call, function: Callable[..., Result], *arguments: Any) -> Result:
        """Raises `CallFailedError` if the function raises, exits or takes too long."""
        method, maybe_illegal, seed, step, policy = call
        limit, began = self._limit(call), time.time()
        texts = method.encode(), policy.encode()
        _HEARTBEAT.pack_into(
            self._memory, 0, began + limit, limit, maybe_illegal, seed, step, *texts
        )
        self.warned_at = None
        try:
            try:
                self._calling = True
                if self._can_interrupt:
                    signal.setitimer(signal.ITIMER_REAL, limit, _SHORTEST_LIMIT)
                result = function(*arguments)
            finally:
                self._calling = False
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if isinstance(error, _Overdue) and not maybe_illegal:
                self.waited = self.waited or limit
            raise CallFailedError(_failure(method, error, limit, self.packages)) from error
        finally:
            if self._can_interrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
            struct.pack_into("d", self._memory, 0, math.inf)
        self._slowest[method] = max(self._slowest.get(method, 0), time.time() - began)
        return result

    def _limit(self, call: Call) -> float:
        if call.method not in ("reset", "step"):
            return max(120, self._timeout * _FIRST_CALL)
        if call.maybe_illegal or self.waited:  # a hang would tell nothing new
            usual = self._slowest.get(call.method, 0)
            return min(self._timeout, max(_SHORTEST_LIMIT, 5 * usual))
        return self._timeout * (1 if call.method in self._slowest else _FIRST_CALL)

    def _interrupt(self, *_: object) -> None:
        if self._calling:
            raise _Overdue

    def _note_warning(self, message: Any, category: Any, file: str, line: int, *_: Any) -> None:
        self.warned_at = self.warned_at or innermost([Location(file, line)])


def overdue(limit: float) -> str:
    return f"did not return within {limit:g} seconds"


def _failure(method: str, error: BaseException, limit: float, packages: tuple[str, ...]) -> Failure:
    while type(error).__module__.startswith("simhitch.") and error.__cause__:
        error = error.__cause__  # an adapter has wrapped the user's own exception
    frames = traceback.walk_tb(error.__traceback__)
    stack = [Location(frame.f_code.co_filename, line) for frame, line in frames]
    if isinstance(error, _Overdue):
        return Failure(method, overdue(limit), True, innermost(stack, packages))
    text = " ".join(str(error).split())[:300]
    cause = f"raised {type(error).__name__}" + (f": {text}" if text else "")
    if isinstance(error, SystemExit):
        cause = f"called sys.exit({text})"
    return Failure(
        method, cause, False, innermost(stack, packages), stack[-1].file.startswith(_WRAPPERS)
    )
