"""One life of a worker, as its supervisor sees it: from its start to its failure or close."""

import pickle
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from simhitch.contract import SimulatorError, Spec
from simhitch.execution.runtime import Runtime
from simhitch.execution.workers.serving import Raised, serve
from simhitch.execution.workers.shared import Heartbeat, SharedBuffer
from simhitch.processes.children import Child, ChildDiedError, Timeout
from simhitch.processes.memory import nameless_file
from simhitch.sources.source import Source

SECONDS_TO_OPEN = 60
"""With a timeout, opening a source may take this long, and one timeout more for each world."""


class Failure(Exception):
    """The simulator raised, gave a bad value, crashed or hung. Its process is of no more use."""

    def __init__(self, cause: str, traceback: str, world: int | None = None) -> None:
        super().__init__(cause)
        self.traceback = traceback
        self.world = world

    def as_error(self, preface: str = "") -> SimulatorError:
        """For a failure that ends the run."""
        error = SimulatorError(f"{preface}{self}")
        error.add_note(f"In the worker:\n{self.traceback}")
        return error


class Worker:
    def __init__(
        self,
        source: Source,
        runtime: Runtime,
        folder: str,
        worlds: range,
        on_repair: Callable[[str], None],
    ) -> None:
        self._on_repair = on_repair
        self._opening = runtime.timeout and SECONDS_TO_OPEN + runtime.timeout * len(worlds)
        self._is_hung = False
        with ExitStack() as held:
            messages, clock = (held.enter_context(nameless_file()) for _ in range(2))
            self._buffer = SharedBuffer(messages.fileno())
            self.heartbeat = Heartbeat(clock.fileno(), len(worlds), runtime.timeout)
            held.callback(self._buffer.close)
            held.callback(self.heartbeat.close)
            self._child = Child(
                partial(serve, source, runtime, worlds), files=(messages, clock), cwd=folder
            )
            self._held = held.pop_all()

    def opened(self) -> tuple[Spec, bool]:
        """Waits until the source is open. Gives its spec, and whether it has baselines."""
        try:
            opened: tuple[Spec, bool] = pickle.loads(self._receive(self._opening))
        except TimeoutError:
            raise self._hang(f"it did not open within {self._opening:g} s") from None
        return opened

    def ask(self, request: bytes, *, timed: bool = True) -> None:
        if timed:
            self.heartbeat.start()
        else:
            self.heartbeat.pause()
        self._child.send_bytes(pickle.dumps(self._buffer.put(request)))

    def answer(self) -> bytes:
        """The answer to the last request. A bad option raises here as it would with no worker."""
        try:
            return self._receive(lambda: self.heartbeat.seconds_left)
        except TimeoutError:
            raise self._hang(f"a call {self.heartbeat.too_late}") from None

    def hang_up(self) -> None:
        self._child.hang_up()

    def close(self) -> None:
        with self._held:
            if self._is_hung:
                self._child.hang_up(grace=0)
            self._child.close()

    def _receive(self, seconds: Timeout) -> bytes:
        try:
            while isinstance(message := self._child.receive(seconds), str):
                self._on_repair(message)
        except ChildDiedError as death:
            raise Failure(f"its process {death}", self._child.stack()) from None
        if not isinstance(message, Raised):
            return self._buffer.get(message)
        error = message.error
        if isinstance(error, SimulatorError):
            cause = str(SimulatorError(error.cause, field=error.field))
            raise Failure(cause, message.traceback, error.world)
        error.add_note(f"In the worker:\n{message.traceback}")
        raise error

    def _hang(self, cause: str) -> Failure:
        self._is_hung = True
        return Failure(cause, self._child.stack())
