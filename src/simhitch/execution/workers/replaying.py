"""Makes a saved fault happen again, in this process."""

import faulthandler
import os
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from typing import Any

from simhitch.contract import RUNNING, InputError
from simhitch.execution.workers.faults import Fault
from simhitch.execution.workers.serving import open_worlds
from simhitch.files.atomic import PathLike
from simhitch.sources.source import Source


def replay(
    path: PathLike, source: Any = None, *, options: Mapping[str, Any] | None = None, **keywords: Any
) -> None:
    """Repeats a saved fault's seed, start and actions, with no worker and no supervision.

    The fault is raised, crashes this process or hangs it, as it did the worker; if this returns,
    it did not happen again. A `source`, and its options, replace the saved ones.
    """
    fault, stored, runtime = Fault.load(path)
    is_named = Source.of(source).origin is not None
    if not is_named and stored["name"] is None:
        raise InputError(
            f"{path}: {fault.simulator} was given as a Python object; name it again, as in"
            " --source file.py:name or replay(path, source)"
        )
    if any(episode.actions is None for episode in fault.episodes):
        raise InputError(f"{path}: the episode was too long for its actions to be kept")
    folder = fault.folder if not is_named and os.path.isdir(fault.folder) else os.getcwd()
    with chdir(folder):
        given = Source.of(stored["name"] if source is None else source, options, keywords)
        whole = Source(given.origin if is_named else stored["name"], given.options).restored(stored)
        for episode in fault.episodes:
            with open_worlds(whole, range(episode.world, episode.world + 1)) as simulator:
                for call in episode.calls():
                    with _hang_shown_after(runtime.timeout):
                        frame = call.apply(simulator)
                    if frame.state[0] != RUNNING:
                        break


@contextmanager
def _hang_shown_after(timeout: float | None) -> Iterator[None]:
    if timeout:
        faulthandler.dump_traceback_later(timeout, file=2)
    try:
        yield
    finally:
        if timeout:
            faulthandler.cancel_dump_traceback_later()
