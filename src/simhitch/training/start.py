"""From a source to a learner: begin a run or take one up, warm up, and learn."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from simhitch.contract import InputError, Simulator, unknown
from simhitch.controllers.basic import RandomController
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.loading.extras import needs
from simhitch.randomness.seeds import episode_seeds
from simhitch.sources.source import Source
from simhitch.stepping.rollout import EVERY_EPISODE, Plan, play
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.folder import clear
from simhitch.training.learner import Iteration, Learner, Problem
from simhitch.training.loop import Training
from simhitch.training.monitor import Monitor
from simhitch.training.settings import (
    OWN,
    fitted_settings,
)
from simhitch.training.warmup import Warmup, warm_up

_PILOT_STEPS, _PILOT_SECONDS = 50, 2.0


@dataclass(frozen=True)
class Start:
    """All that one run of learning is made from. It can be sent to another process."""

    source: Source
    runtime: Runtime
    run: Checkpoint
    """Without a state if the run is new."""
    given: Mapping[str, Any]
    """The settings that the user gave."""
    folder: Path
    seconds: float
    """The budget by the clock."""


def learn(start: Start, monitor: Monitor) -> Checkpoint:
    """Leaves the checkpoint and the best policy in the folder."""
    deadline, run, folder = time.monotonic() + start.seconds, start.run, start.folder
    make_learner, is_new = learner_of(run.library, start.runtime), run.state is None
    # No episode of the verdict has a negative number.
    warmup_seed, seed = episode_seeds(run.seed, [-1, -2 - run.steps]).tolist()
    with open_simulator(start.source, start.runtime.with_worlds(run.settings.worlds)) as simulator:
        warmup = warm_up(simulator, warmup_seed, *run.settings.warmup_range())
        if is_new:
            iteration = Iteration(warmup.steps)
            iteration.count(warmup.ended)
            settings = fitted_settings(run.settings, warmup, start.given, run.library)
            run = run.after(iteration, settings=settings)
        problem = Problem(
            start.source, start.runtime, simulator.spec, run.settings, seed, run.state
        )
        with closing(make_learner(problem, simulator, warmup)) as learner:
            clear(folder, keep_logs=not is_new)
            return Training(learner, run, folder, monitor, deadline).run()


def learner_of(library: str, runtime: Runtime) -> Callable[[Problem, Simulator, Warmup], Learner]:
    if library == "rllib":
        with needs("rllib", "train --with rllib"):
            from simhitch.training.rllib import RllibLearner
        return RllibLearner
    if library not in (OWN, "sb3"):
        raise unknown("library", library, (OWN, "sb3", "rllib"))
    if runtime.ray:
        raise InputError(f"--with {library} trains on one machine; with --ray, use --with rllib")
    if library == "sb3":
        with needs("sb3", "train --with sb3, and any algorithm but ppo,"):
            from simhitch.training.sb3 import sb3_learner
        return sb3_learner
    from simhitch.training.ppo import ppo_learner

    return ppo_learner


def seconds_a_decision(simulator: Simulator) -> float:
    """The median over a few random steps, so that neither compiling nor a busy moment counts."""
    times = []
    for _ in play(simulator, RandomController(simulator), Plan(0, EVERY_EPISODE)):
        times.append(time.perf_counter())
        if len(times) > _PILOT_STEPS or (len(times) > 3 and times[-1] - times[1] > _PILOT_SECONDS):
            break
    spec = simulator.spec
    acting = (spec.agent_count or 1) if spec.simultaneous else 1
    return statistics.median(later - time for time, later in pairwise(times)) / acting
