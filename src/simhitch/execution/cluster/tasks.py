"""Runs functions as Ray tasks, and turns whatever goes wrong into one clear error."""

import dataclasses
import pickle
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from simhitch.contract import InputError, SimhitchError, SimulatorError
from simhitch.execution.cluster.bundle import Bundle, loads, pack
from simhitch.execution.runtime import Runtime
from simhitch.loading.extras import needs
from simhitch.loading.user_code import describe
from simhitch.processes.children import dumps
from simhitch.sources.source import Source
from simhitch.version import __version__

with needs("rllib", "--ray"):
    import ray

from simhitch.execution.cluster.connection import LOCAL, connected

DEADLINE = 60.0
"""Seconds for a cluster to answer, and to offer a CPU."""
RETRIES = 5

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Payload:
    """A value that finds the user's files in place when a worker opens it."""

    pickled: bytes
    bundle: Any = None
    """A reference to the `Bundle`. None where the workers share our disk."""
    import_folders: tuple[str, ...] = ()
    """Ours, where the workers share our disk."""

    def open(self) -> Any:
        if self.bundle is None:
            sys.path += [each for each in self.import_folders if each not in sys.path]
            return pickle.loads(self.pickled)
        context = ray.get_runtime_context()
        session = Path(context.get_temp_dir(), context.get_session_name())
        return loads(self.pickled, ray.get(self.bundle).unpack(session))


class Cluster:
    """A connection to the cluster at `address`, for the length of a `with` block.

    The files of `things`, which are sources and controllers, and of the source's `options` go to
    the workers. The address "local" starts a cluster that listens on loopback only.
    """

    def __init__(
        self,
        address: str,
        things: Iterable[Any] = (),
        options: Mapping[str, Any] | None = None,
        deadline: float = DEADLINE,
    ) -> None:
        self._address = str(address).strip()
        self._deadline = deadline
        self._bundle: Bundle | None = None
        if self._address != LOCAL:
            self._bundle = pack([*things, options or {}])
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(connected(self._address, self._deadline))
            self._stored = self._bundle and ray.put(self._bundle)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def cpus(self) -> int:
        return int(ray.cluster_resources().get("CPU", 0))

    @property
    def runtime_env(self) -> dict[str, Any]:
        """Keeps apart the processes that hold different files, since Python imports only once."""
        return {"env_vars": {"SIMHITCH_FILES": self._bundle.digest}} if self._bundle else {}

    def payload(self, value: object) -> Payload:
        if self._bundle is None:
            return Payload(dumps(value), import_folders=tuple(sys.path))
        return Payload(self._bundle.dumps(value), self._stored)

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """`function(item)` for each item, in order. A call is repeated if its worker or node dies,
        so it must do the same each time.
        """
        task = ray.remote(_task()).options(max_retries=RETRIES, runtime_env=self.runtime_env)
        payloads = (vars(self.payload(partial(function, item))) for item in items)
        running: deque[Any] = deque()
        try:
            while True:
                # A few ahead only, so that results do not pile up behind a slow one.
                room = max(4 * self.cpus, 16) - len(running)
                running += map(task.remote, islice(payloads, max(room, 0)))
                if not running:
                    return
                yield self._outcome(running[0])
                running.popleft()
        finally:
            for each in running if ray.is_initialized() else ():
                ray.cancel(each)

    def _outcome(self, reference: Any) -> Any:
        last_with_cpus = time.monotonic()
        while not ray.wait([reference], timeout=1)[0]:
            if self.cpus:
                last_with_cpus = time.monotonic()
            elif time.monotonic() - last_with_cpus > self._deadline:
                raise InputError(
                    f"the Ray cluster at {self._address} has had no CPU to work on for"
                    f" {self._deadline:g} s; add a node with `ray start --address`"
                )
        try:
            outcome, error = ray.get(reference)
        except ray.exceptions.WorkerCrashedError as crash:
            raise SimulatorError(
                f"it crashed its Ray worker {RETRIES + 1} times; with --workers 1, a crash loses"
                " only its episode"
            ) from crash
        except ray.exceptions.RayError as failure:
            last_line = str(failure).strip().rpartition("\n")[2]
            raise SimhitchError(f"Ray failed at {self._address}: {last_line}") from failure
        if error is not None:
            raise InputError(error) if isinstance(error, str) else error
        return outcome


def on_cluster(
    source: Source,
    runtime: Runtime,
    controllers: Iterable[Any],
    function: Callable[[Source, Runtime, Item], Outcome],
    items: Iterable[Item],
) -> Generator[Outcome, None, None]:
    """`function(source, runtime, item)` for each item, in order, on the runtime's cluster."""
    there = dataclasses.replace(runtime, ray=None, faults=None)  # it does not share our disk
    with Cluster(str(runtime.ray), [source.origin, *controllers], source.options) as cluster:
        yield from cluster.map(partial(function, source, there), items)


def _task() -> Callable[[dict[str, Any]], tuple[Any, Any]]:
    """A function that is sent by value and takes plain data, so that it runs without simhitch."""
    version, module = __version__, __name__

    def task(payload: dict[str, Any]) -> tuple[Any, Any]:
        import importlib
        import socket

        worker = f"the Ray worker on {socket.gethostname()}"
        try:
            theirs = importlib.import_module("simhitch").__version__
            tasks = importlib.import_module(module) if theirs == version else None
        except ModuleNotFoundError as error:
            return None, f"{worker} lacks the package {error.name!r}; install it on every node"
        if tasks is None:
            return None, f"{worker} has simhitch {theirs}, but this is {version}"
        outcome: tuple[Any, Any] = tasks.attempt(lambda: tasks.Payload(**payload).open()())
        return outcome

    return task


def attempt(work: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """On a worker: the outcome, or else an error for the driver to raise."""
    try:
        return work(), None
    except Exception as error:
        return None, _explained(error)


def _explained(error: Exception) -> Exception:
    worker = f"the Ray worker on {socket.gethostname()}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ModuleNotFoundError):
            package = (cause.name or "").partition(".")[0]
            return InputError(f"{worker} lacks the package {package!r}; install it on every node")
        cause = cause.__cause__
    if isinstance(error, SimulatorError):
        return error  # which its seed replays on any machine
    if isinstance(error, SimhitchError):
        return type(error)(f"{worker}: {error}")
    return SimhitchError(f"{worker}: {describe(error)}")
