"""Our end of the process that hosts an FMU."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from simhitch.contract import SimulatorError
from simhitch.sources.fmu import host
from simhitch.sources.fmu.settings import Settings

_LEAST_STARTUP = 60.0


class FmuProcess:
    """It starts loading at once. After a failure it is closed, since the FMU cannot be trusted."""

    def __init__(self, path: Path, read: list[str], settings: Settings) -> None:
        folder = tempfile.mkdtemp(prefix="simhitch-fmu-")
        self._deadline = settings.deadline
        self._process = subprocess.Popen(
            [sys.executable, "-P", host.__file__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,  # Ctrl-C must leave time to save a policy
        )
        self.close = weakref.finalize(self, _stop, self._process, folder, os.getpid())
        opening = {"path": str(path), "read": read, "settings": dataclasses.asdict(settings)}
        self._startup: float | None = max(settings.deadline, _LEAST_STARTUP)
        _send(self._process, "open", opening, self._startup)

    @property
    def is_open(self) -> bool:
        return self.close.alive

    def call(self, method: str, values: dict[str, list[Any]]) -> dict[str, Any]:
        if self._startup:
            seconds, self._startup = self._startup, None
            self._receive("loading", seconds)
        _send(self._process, method, values, self._deadline)
        return self._receive(f"a {method}", self._deadline)

    def _receive(self, what: str, seconds: float) -> dict[str, Any]:
        assert self._process.stdout is not None
        began = time.monotonic()
        line = self._process.stdout.readline()
        reply: dict[str, Any] = json.loads(line) if line.endswith("\n") else {"error": None}
        if "error" not in reply:
            return reply
        is_overdue = time.monotonic() - began > 0.9 * seconds
        self.close()
        if reply["error"] is not None:
            said = f"; it says: {' | '.join(reply['log'])}" if reply["log"] else ""
            raise SimulatorError(f"the FMU failed in {what}: {reply['error'].rstrip('.')}{said}")
        if is_overdue:
            raise SimulatorError(
                f"the FMU has not finished {what} after {seconds:g} s (if it is only slow, raise"
                " the option deadline)"
            )
        status = self._process.returncode
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise SimulatorError(f"the FMU crashed in {what} ({how})")


def _send(process: "subprocess.Popen[str]", method: str, argument: Any, seconds: float) -> None:
    with suppress(OSError):  # if it has died, there is no reply, and that is reported
        print(json.dumps([method, argument, seconds]), file=process.stdin, flush=True)


def _stop(process: "subprocess.Popen[str]", folder: str, owner: int) -> None:
    if os.getpid() != owner:  # but a fork of it
        return
    _send(process, "close", None, host.GRACE)
    with suppress(subprocess.TimeoutExpired):
        process.wait(host.GRACE)
    process.kill()
    with suppress(OSError), process:  # which closes the pipes, and waits
        pass
    shutil.rmtree(folder, ignore_errors=True)
