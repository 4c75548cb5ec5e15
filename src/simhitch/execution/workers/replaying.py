"""Makes a saved fault happen again, in this process."""

import ast
import faulthandler
import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from typing import Any

from simhitch.contract import RUNNING, InputError
from simhitch.execution.workers.faults import Fault
from simhitch.execution.workers.recipe import Recipe
from simhitch.files.atomic import PathLike


def replay(path: PathLike, source: Any = None, **options: Any) -> None:
    """Repeats a saved fault's seed, start and actions, with no worker and no supervision.

    The fault is raised, crashes this process or hangs it, as it did the worker; if this returns,
    it did not happen again. `source` and `options` replace the saved ones.
    """
    fault = Fault.load(path)
    if source is None and fault.source is None:
        raise InputError(
            f"{path}: {fault.simulator} was given as a Python object; name it again, as in"
            " --source file.py:name or replay(path, source)"
        )
    if any(episode.actions is None for episode in fault.episodes):
        raise InputError(f"{path}: the episode was too long for its actions to be kept")
    saved = {
        name: _value(name, text) for name, text in fault.options.items() if name not in options
    }
    folder = fault.folder if source is None and os.path.isdir(fault.folder) else os.getcwd()
    recipe = Recipe(fault.source if source is None else source, saved | options, None, folder)
    with chdir(folder):
        for episode in fault.episodes:
            with recipe.open(range(episode.world, episode.world + 1)) as simulator:
                for call in episode.calls():
                    with _hang_shown_after(fault.timeout):
                        frame = call.apply(simulator)
                    if frame.state[0] != RUNNING:
                        break


def _value(name: str, text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise InputError(
            f"the option {name} was {text}, which a file cannot hold; give it again, as in"
            f" --set {name}=VALUE or replay(path, {name}=value)"
        ) from None


@contextmanager
def _hang_shown_after(timeout: float | None) -> Iterator[None]:
    if timeout:
        faulthandler.dump_traceback_later(timeout, file=2)
    try:
        yield
    finally:
        if timeout:
            faulthandler.cancel_dump_traceback_later()
