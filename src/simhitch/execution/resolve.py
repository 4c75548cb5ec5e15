"""Opens a source as its runtime says: in this process, or in supervised workers."""

from collections.abc import Mapping
from typing import Any

from simhitch.contract import Simulator
from simhitch.execution.runtime import MOST_WORLDS, Runtime
from simhitch.files.atomic import PathLike
from simhitch.sources.opening import open_source
from simhitch.sources.source import Source
from simhitch.stepping.boundary import Checked, copying


def make(
    source: Any,
    *,
    worlds: int = 1,
    workers: int = 0,
    timeout: float | None = None,
    faults: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Simulator:
    """A source as a `Simulator` of `worlds` worlds, with every value checked.

    With `workers` or a `timeout` in seconds, it runs in supervised processes: a crash or a hang
    then loses episodes instead of raising, and is saved in the folder `faults` to be replayed.
    `options`, and any other keyword, are the source's options.
    """
    runtime = Runtime(worlds, workers, timeout, faults=faults)
    return open_simulator(Source.of(source, options, keywords), runtime)


def open_simulator(source: Source, runtime: Runtime, most: int = MOST_WORLDS) -> Simulator:
    """Unless the runtime sets the worlds, there are as many as suit the source, up to `most`."""
    if runtime.worlds is None:
        single = open_simulator(source, runtime.with_worlds(1))
        worlds = min(most, max(single.spec.batch, runtime.workers))
        if worlds <= single.worlds:
            return single
        single.close()
        return open_simulator(source, runtime.with_worlds(worlds))
    if runtime.is_supervised or (runtime.chosen_workers and runtime.worlds > 1):
        from simhitch.execution.workers import Pool

        return Checked(Pool(source, runtime))
    return Checked(copying(open_source(source, runtime.worlds)))
