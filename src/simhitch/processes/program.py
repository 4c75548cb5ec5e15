"""Runs another program, such as Java, with all that a `Child` promises."""

import ctypes
import signal
import subprocess
import sys
import threading
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from simhitch.processes.children import Child, ChildDiedError, ending_of

_PR_SET_PDEATHSIG = 1


class Program(Child):
    """A child that starts the command, and waits for it. Closing kills the command at once."""

    def __init__(self, command: list[str], **how: Any) -> None:
        super().__init__(partial(_run, command), **how)
        self._how_it_ended: str | None = None

    def ending(self, seconds: float = 0) -> str | None:
        """How the program has ended, if it does so within this time."""
        try:
            self._how_it_ended = self._how_it_ended or self.receive(seconds)
        except TimeoutError:
            pass
        except ChildDiedError as death:
            self._how_it_ended = str(death)
        return self._how_it_ended


def _run(command: list[str], connection: Connection) -> None:
    prepare = None
    if sys.platform == "linux":  # for when every Python process is killed, the guardian included
        prepare = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
    process = subprocess.Popen(command, preexec_fn=prepare)

    def kill_at_hang_up() -> None:
        connection.poll(None)
        process.kill()

    threading.Thread(target=kill_at_hang_up, daemon=True).start()
    connection.send(ending_of(process.wait()))
