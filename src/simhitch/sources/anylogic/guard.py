"""Runs a command for as long as its own standard input stays open and silent.

    python guard.py FOLDER COMMAND...

The Alpyne server never ends by itself. The system closes our input however the process that holds
the other end dies, so the server cannot outlive it. FOLDER is then removed. This is run as a file,
and imports nothing of simhitch, so that it starts at once.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

EXIT_FILE = "exit-status"
_PR_SET_PDEATHSIG = 1


def _die_with_guard() -> None:
    """For when the guard is killed along with every other Python process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _guard(folder: Path, command: list[str]) -> None:
    prepare = _die_with_guard if sys.platform == "linux" else None
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, preexec_fn=prepare)

    def note_exit() -> None:
        (folder / EXIT_FILE).write_text(str(child.wait()), encoding="ascii")

    waiter = threading.Thread(target=note_exit)
    waiter.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        os.read(0, 1)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    waiter.join()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _guard(Path(sys.argv[1]), sys.argv[2:])
