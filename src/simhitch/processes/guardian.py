"""Ends a child and all that it started and removes its scratch folder, once its parent is gone.

It runs as a small process of its own: a thread in the child could not act while C code holds the
GIL, and a signal on the parent's death exists only on Linux and spares grandchildren. It is run
as a file, and imports nothing of simhitch, so that it starts at once.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil

GRACE = 3.0
"""Seconds that a child is given to end by itself."""
_GLANCE = 0.2


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def family(process: psutil.Process) -> list[psutil.Process]:
    """A process and its descendants, even those that have left its group."""
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def kill(processes: list[psutil.Process], group: int | None = None) -> None:
    """Kills these, and the process group: it still holds those whose own parent has died."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    if group and sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _guard() -> None:
    with suppress(psutil.Error, ValueError):
        child = psutil.Process(int(sys.stdin.readline()))
        with suppress(psutil.Error):
            parent = psutil.Process(int(sys.argv[1]))
            while is_alive(parent):
                time.sleep(_GLANCE)
        known = family(child)
        deadline = time.monotonic() + GRACE
        while is_alive(child) and time.monotonic() < deadline:
            time.sleep(_GLANCE)
        kill(known + family(child))
    shutil.rmtree(sys.argv[2], ignore_errors=True)
    kill([], os.getpid())


if __name__ == "__main__":
    _guard()
