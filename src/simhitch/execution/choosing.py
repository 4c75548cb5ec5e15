"""Chooses the number of workers from the measured cost of a step."""

import dataclasses
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import psutil

from simhitch.contract import Actions, MendWarning, SimhitchError, Simulator
from simhitch.encoding.codec import ActionCodec
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.files.typed_json import to_typed_json
from simhitch.randomness.global_generators import always_swapped
from simhitch.sources import registry
from simhitch.sources.opening import is_built, makes_batches
from simhitch.sources.source import Source
from simhitch.stepping.boundary import innermost
from simhitch.stepping.worlds import Worlds

_SLOW_STEP = 300e-6  # seconds; a quicker one is not worth the messages to and from a worker
_WORK_FOR_ONE = 3.0  # seconds; starting a worker takes about one
_MOST = 16
_PILOT_STEPS, _PILOT_SECONDS = 6, 1.0
_USUAL_LENGTH = 100  # of an episode, where there is no horizon
_SECONDS_TO_ANSWER = 30
_LICENSED = (
    *("ansys", "clr", "comtypes", "cplex", "gurobipy", "jpype", "matlab", "mosek", "mph"),
    *("pyfmi", "win32com", "xpress"),
)
"""Packages that drive a commercial program, or bridge to one. Each process may take a licence."""


def choose_workers(
    source: Source, runtime: Runtime, *, episodes: float = math.inf, steps: float = math.inf
) -> Runtime:
    """The runtime with `chosen_workers`, if they would speed up a job of at most that size.

    That is so for slow Python objects that may be copied freely, and that do in a worker just what
    they do here. Nothing else in the runtime changes, and so neither does any result.
    """
    most = min(cores(), _MOST, runtime.worlds or _MOST, episodes)
    if most < 2 or runtime.is_supervised or runtime.ray or not _may_be_copied(source):
        return runtime
    # Whatever goes wrong here, the job itself meets it in its own place, or does not.
    with suppress(SimhitchError), warnings.catch_warnings(action="ignore", category=MendWarning):
        with always_swapped(), open_simulator(source, Runtime(1)) as simulator:
            spec, times = simulator.spec, _timed(simulator)
            if times is None or (runtime.worlds or spec.batch) == 1:
                return runtime
            seen = _pilot(simulator, lambda: len(times) > 2 and sum(times) > _PILOT_SECONDS)
        seconds = statistics.median_low(times)
        work = seconds * min(steps, episodes * (spec.horizon or _USUAL_LENGTH))
        room = psutil.virtual_memory().available / psutil.Process().memory_info().rss
        count = int(min(most, runtime.worlds or spec.batch, work / _WORK_FOR_ONE, room / 2))
        if seconds < _SLOW_STEP or count < 2 or any(each in sys.modules for each in _LICENSED):
            return runtime
        if _repeats_in_a_worker(source, seen, _SECONDS_TO_ANSWER + 10 * max(times)):
            return dataclasses.replace(runtime, chosen_workers=count)
    return runtime


def cores() -> int:
    """Those that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def _may_be_copied(source: Source) -> bool:
    """False for a live object, as the source or as an option, and for an outside program."""
    origin = source.origin
    try:
        to_typed_json(dict(source.options))
        while wraps := registry.feature(origin, "wraps"):
            origin = wraps(origin)
        if registry.feature(origin, "OPAQUE"):
            return False
        target = registry.locate(origin, source.options)
    except (TypeError, SimhitchError):
        return False
    return not (is_built(target) or makes_batches(target))


def _timed(simulator: Simulator) -> list[float] | None:
    """Will hold the seconds of each call to a world. None unless they are objects that run here."""
    worlds, times = innermost(simulator), []
    if not isinstance(worlds, Worlds) or worlds.members[0].waits:
        return None

    def timing(method: Callable[..., Any], _: int) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments)
            times.append(time.perf_counter() - began)
            return result

        return timed

    worlds.wrap_calls(timing)
    return times


def _pilot(simulator: Simulator, is_enough: Callable[[], bool]) -> list[list[Any]]:
    """What is seen at each of a few calls, with every action in the middle of its range."""
    codecs = {name: ActionCodec(role.action) for name, role in simulator.spec.roles.items()}
    world, seen = np.zeros(1, np.int64), list[list[Any]]()
    actions: dict[str, Actions] = {}
    while len(seen) <= _PILOT_STEPS and not is_enough():
        frame = simulator.step(actions) if actions else simulator.reset(world, world)
        columns = [[rows.reward, *rows.observation.values()] for rows in frame.rows.values()]
        seen.append([[each.tolist() for each in some] for some in columns])
        actions = {}
        for role, rows in frame.deciding().items():
            middle = codecs[role].from_scores(
                np.zeros((len(rows), codecs[role].width)), rows.allowed
            )
            actions[role] = Actions(rows.world, rows.agent, middle)
    return seen


def _repeats_in_a_worker(source: Source, seen: list[list[Any]], timeout: float) -> bool:
    """A worker loads the source anew, and so lacks whatever the caller has since set in it."""
    calls = iter(seen)
    with open_simulator(source, Runtime(1, chosen_workers=1, timeout=timeout)) as simulator:
        return _pilot(simulator, lambda: next(calls, None) is None) == seen
