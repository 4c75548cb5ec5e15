"""What runs inside a worker."""

import pickle
import sys
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from simhitch.contract import MendWarning, SimhitchError, Simulator, SimulatorError
from simhitch.execution.runtime import Runtime
from simhitch.execution.workers.calls import Call
from simhitch.execution.workers.shared import Heartbeat, SharedBuffer
from simhitch.execution.workers.wire import dumps
from simhitch.loading.user_code import describe
from simhitch.notes import redirect_notes
from simhitch.randomness.global_generators import always_swapped, numbered_from
from simhitch.sources.opening import open_source
from simhitch.sources.source import Source
from simhitch.stepping.boundary import Checked, copying, innermost
from simhitch.stepping.worlds import Worlds


@dataclass(frozen=True)
class Raised:
    """An exception, as the supervisor is told of it."""

    error: SimhitchError
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        told = error if isinstance(error, SimhitchError) else SimulatorError(describe(error))
        return cls(told, "".join(traceback.format_exception(error)))


def open_worlds(source: Source, worlds: range) -> Simulator:
    """These worlds of the whole simulator, numbered from 0."""
    with numbered_from(worlds.start):
        return Checked(copying(open_source(source, len(worlds))))


def serve(
    source: Source,
    runtime: Runtime,
    worlds: range,
    connection: Connection,
    messages: int,
    clock: int,
) -> None:
    """Answers each request in the buffer, until the supervisor hangs up.

    A request is a call, or a function of the simulator. Over the connection go the lengths of
    request and answer, or else a `Raised`; and the text of each repair, as it is made.
    """
    buffer, heartbeat = SharedBuffer(messages), Heartbeat(clock, len(worlds), runtime.timeout)
    redirect_notes(connection.send)
    warnings.simplefilter("always", MendWarning)
    try:
        simulator = open_worlds(source, worlds)
    except BaseException as error:
        connection.send(Raised.of(error))
        return
    _time_each_world(simulator, heartbeat)
    _excuse_compiling(heartbeat)
    answer = heartbeat.around(lambda call: call.apply(simulator), Heartbeat.WHOLE)
    if runtime.paired:
        answer = always_swapped()(answer)
    try:
        connection.send(buffer.put(dumps((simulator.spec, bool(simulator.baselines())))))
        while True:
            length = connection.recv()
            try:
                request = pickle.loads(buffer.get(length))
                is_call = isinstance(request, Call)
                result = answer(request) if is_call else request(simulator)
                reply: int | Raised = buffer.put(dumps(result))
            except BaseException as error:
                reply = Raised.of(error)
            connection.send(reply)
    finally:
        with suppress(Exception):  # a broken simulator often cannot close, and is killed anyway
            simulator.close()


def _time_each_world(simulator: Simulator, heartbeat: Heartbeat) -> None:
    if isinstance(worlds := innermost(simulator), Worlds):
        worlds.wrap_calls(heartbeat.around)


def _excuse_compiling(heartbeat: Heartbeat) -> None:
    """Numba compiles a kernel in its first call, which says nothing of a hang."""
    if "numba" not in sys.modules:
        return
    from numba.core import event

    class Compiling(event.Listener):
        depth = 0

        def on_start(self, _: object) -> None:
            self.depth += 1
            heartbeat.pause()

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if not self.depth:
                heartbeat.start()

    event.register("numba:compiler_lock", Compiling())  # type: ignore[no-untyped-call]
