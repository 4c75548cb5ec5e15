"""Runs a function in another process, which may crash or hang and yet leaves nothing behind."""

import faulthandler
import io
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from types import FunctionType
from typing import IO, Any, Self

import cloudpickle
import psutil

from simhitch.contract import InputError, SimhitchError
from simhitch.loading.extras import silence_old_gym
from simhitch.processes import guardian
from simhitch.processes.guardian import GRACE

Timeout = float | Callable[[], float] | None
"""Seconds; or a function that gives those left, where the child itself moves the deadline."""

_GLANCE = 0.2
_BOOT = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"

if sys.platform == "win32":
    from msvcrt import get_osfhandle as _handle
    from msvcrt import open_osfhandle as _descriptor
    from multiprocessing.connection import PipeConnection as _Connection

    def _launch(command: list[str], handles: list[int], group: int, **streams: Any) -> Any:
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, startupinfo=inherited, creationflags=flags, **streams)

else:
    _Connection = Connection

    def _handle(descriptor: int) -> int:
        return descriptor

    def _descriptor(handle: int, flags: int) -> int:
        return handle

    def _launch(command: list[str], handles: list[int], group: int, **streams: Any) -> Any:
        return subprocess.Popen(command, pass_fds=handles, process_group=group, **streams)


class ChildDiedError(SimhitchError):
    """The child has ended. The message says how: "was killed by SIGSEGV", "exited with code 3"."""


class Child:
    """A fresh interpreter that calls `job(connection, *descriptors)`, one for each of `files`.

    It is never forked and never imports the caller's `__main__`; what is defined there travels by
    value. What it prints goes to `output`: a file, a descriptor or `subprocess.DEVNULL`. Ctrl-C
    does not reach it. It ends with its parent at the latest, as does every process that it starts;
    the folder `scratch` is then removed.
    """

    def __init__(
        self,
        job: Callable[..., object],
        *,
        output: IO[Any] | int | None = None,
        files: Sequence[IO[bytes]] = (),
        cwd: str | os.PathLike[str] | None = None,
        scratch: str = "",
    ) -> None:
        payload = dumps(job)
        self._connection, theirs = Pipe()
        self._stack = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        handles = [theirs.fileno(), *(_handle(file.fileno()) for file in (self._stack, *files))]
        command = [sys.executable, "-P", guardian.__file__, str(os.getpid()), scratch]
        nowhere = subprocess.DEVNULL
        guard = _launch(command, [], 0, stdin=subprocess.PIPE, stdout=nowhere)
        with theirs, guard.stdin:
            command = [sys.executable, "-uc", _BOOT, ",".join(map(str, handles))]
            command += map(os.path.abspath, sys.path)
            streams = {"stdin": nowhere, "stdout": output, "stderr": output, "cwd": cwd}
            self._process = _launch(command, handles, guard.pid, **streams)
            guard.stdin.write(b"%d\n" % self._process.pid)
        self.pid: int = self._process.pid
        self._ending = _Ending(self._process, guard, self._connection, self._stack, scratch)
        self._end = weakref.finalize(self, self._ending.finish)
        self.send(sys.argv)
        self.send_bytes(payload)

    def send(self, message: object) -> None:
        """For the child's `connection.recv()`. If it has died, the next `receive` says so."""
        self.send_bytes(dumps(message))

    def send_bytes(self, message: bytes) -> None:
        with suppress(ConnectionError):
            self._connection.send_bytes(message)

    def receive(self, timeout: Timeout = None) -> Any:
        """What the child's `connection.send()` sent. Raises `TimeoutError` or `ChildDiedError`."""
        seconds_left = timeout if callable(timeout) else _countdown(timeout)
        with suppress(EOFError, ConnectionError):
            # In glances, because a process that the child forked keeps the connection open.
            while not self._connection.poll(min(max(seconds_left(), 0), _GLANCE)):
                if self._process.poll() is not None and not self._connection.poll():
                    break
                if seconds_left() <= 0:
                    raise TimeoutError
            else:
                return self._connection.recv()
        raise ChildDiedError(self._death())

    def stack(self) -> str:
        """The Python traceback of where the child crashed or, except on Windows, of where it is."""
        if sys.platform != "win32" and self._process.poll() is None:
            self._process.send_signal(signal.SIGUSR1)
            deadline, written = time.monotonic() + GRACE, 0
            while time.monotonic() < deadline and not 0 < written == self._stack.tell():
                written = self._stack.tell()
                time.sleep(_GLANCE / 10)
        self._stack.seek(0)
        return self._stack.read().decode(errors="replace")

    @property
    def is_open(self) -> bool:
        return self._end.alive

    def hang_up(self, grace: float = GRACE) -> None:
        """The child's `recv()` raises `EOFError`, and from now it has `grace` seconds to end."""
        if self.is_open:
            self._ending.begin(grace)

    def close(self, grace: float = GRACE) -> None:
        """Hangs up, waits out the grace if need be, and kills all that is left."""
        self.hang_up(grace)
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            return ending_of(self._process.wait(GRACE))
        return "closed its connection"


class _Ending:
    """What it takes to end a child. It is kept apart, so that a forgotten `Child` is collected."""

    def __init__(
        self, process: Any, guard: Any, connection: Any, stack: IO[bytes], scratch: str
    ) -> None:
        self._scratch = scratch
        self._process, self._guard = process, guard
        self._connection, self._stack = connection, stack
        self._root = psutil.Process(process.pid)
        self._owner = os.getpid()
        self._known: list[psutil.Process] = []
        self._deadline = math.inf

    def begin(self, grace: float) -> None:
        if not self._connection.closed:
            self._known = guardian.family(self._root)
            self._connection.close()
        self._deadline = min(self._deadline, time.monotonic() + grace)

    def finish(self) -> None:
        if os.getpid() != self._owner:
            return  # a fork of the parent is exiting
        self.begin(GRACE)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(self._deadline - time.monotonic(), 0))
        finally:
            guardian.kill(self._known + guardian.family(self._root), self._guard.pid)
            self._stack.close()
            for process in (self._process, self._guard):
                process.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
            shutil.rmtree(self._scratch, ignore_errors=True)


def ending_of(code: int) -> str:
    if names := [each.name for each in signal.Signals if each == -code]:
        return f"was killed by {names[0]}"
    return f"exited with code {code if code < 256 else hex(code)}"


def _countdown(seconds: float | None) -> Callable[[], float]:
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    return lambda: deadline - time.monotonic()


def dumps(value: object, pickler: "type[Pickler] | None" = None) -> bytes:
    """A pickle for a fresh interpreter. Code that it could not import is put in by value."""
    file = io.BytesIO()
    try:
        (pickler or Pickler)(file).dump(value)
    except Exception as error:
        raise InputError(
            f"cannot be sent to another process ({error}); pass a class, or a function that makes"
            " the simulator, and make such objects inside it"
        ) from error
    return file.getvalue()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            module = sys.modules.get(value.__module__)
            if module and value.__module__ != "__main__" and not _importable(value.__module__):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


def _importable(module: str) -> bool:
    """False for a module that was loaded from a path, as test runners and `file.py:name` do."""
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _serve() -> None:
    """The child's main function."""
    silence_old_gym()
    first, *handles = map(int, sys.argv[1].split(","))
    connection = _Connection(first)
    stack, *descriptors = (_descriptor(handle, 0) for handle in handles)
    faulthandler.enable(stack)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1, stack)
        for handle in (first, *handles):
            os.set_inheritable(handle, False)
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):  # the parent has hung up
        sys.argv = connection.recv()
        pickle.loads(connection.recv_bytes())(connection, *descriptors)
