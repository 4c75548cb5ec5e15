"""From a source to a learner: begin a run or take one up, warm up, and learn."""

import dataclasses
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from simhitch.contract import InputError, Simulator, unknown
from simhitch.controllers.basic import RandomController
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.loading.extras import needs
from simhitch.policy import Policy, load_policy
from simhitch.randomness.seeds import episode_seeds
from simhitch.sources.source import Source
from simhitch.stepping.rollout import EVERY_EPISODE, Plan, play
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.demonstrations import demonstrate
from simhitch.training.folder import clear
from simhitch.training.learner import Iteration, Learner, Problem, State
from simhitch.training.loop import Training
from simhitch.training.model_based import ModelBasedLearner, has_masks
from simhitch.training.monitor import Monitor
from simhitch.training.settings import OWN, Settings, choose_settings, fitted_settings
from simhitch.training.warmup import Warmup, warm_up
from simhitch.twin import Twin

_PILOT_STEPS, _PILOT_SECONDS = 50, 2.0
_SEARCHED = 0.1  # for the useful part of the range, as a share of the run's steps
_DEMONSTRATED, _MOST_DEMONSTRATED = 0.3, 30_000  # a share of the run's steps
_TAUGHT: dict[str, Any] = {"log_std": -2.3, "entropy": 0.005, "grow_episodes": False}
_LEAST_SECONDS = 10.0
_IN_TWINS = (
    "with only {:,} real steps, it collects, fits a twin, trains in that, and repeats;"
    " --setting twin=false learns directly"
)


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
    teacher: Any = None
    """A controller or a dataset, to be imitated first."""


def learn(start: Start, monitor: Monitor) -> Checkpoint:
    """Leaves the checkpoint and the best policy in the folder."""
    deadline, run, folder = time.monotonic() + start.seconds, start.run, start.folder
    make_learner, is_new = learner_of(run.library, start.runtime), run.state is None
    # No episode of the verdict has a negative number.
    warmup_seed, seed = episode_seeds(run.seed, [-1, -2 - run.steps]).tolist()
    with open_simulator(start.source, start.runtime.with_worlds(run.settings.worlds)) as simulator:
        begins_blind = is_new and run.library == OWN and start.teacher is None
        search = int(_SEARCHED * run.settings.steps) * (begins_blind and not run.settings.twin)
        warmup = warm_up(simulator, warmup_seed, *run.settings.warmup_range(), search)
        shown = None
        if is_new:
            iteration = Iteration(warmup.steps)
            iteration.count(warmup.ended)
            run = run.after(iteration, settings=_fitted(start, warmup))
            if start.teacher is not None:
                steps = min(int(_DEMONSTRATED * run.settings.steps), _MOST_DEMONSTRATED)
                length = warmup.episode_length
                shown = demonstrate(start.teacher, simulator, seed + 1, steps, length)
                run = run.after(shown.iteration)
        problem = Problem(
            start.source, start.runtime, simulator.spec, run.settings, seed, run.state
        )
        with closing(make_learner(problem, simulator, warmup)) as learner:
            for role, rows in shown.rows.items() if shown else ():
                learner.roles[role].imitate(rows)
            if run.settings.twin:
                monitor.say(_IN_TWINS.format(run.settings.steps))
                played = [warmup.experience, *(shown.played if shown else ())] * is_new
                train_in = partial(_train_in_twin, start, deadline)
                learner = ModelBasedLearner(
                    problem, simulator, learner, played, train_in, monitor.say
                )
            clear(folder, keep_logs=not is_new)
            return Training(learner, run, folder, monitor, deadline, bool(shown)).run()


def _fitted(start: Start, warmup: Warmup) -> Settings:
    settings = fitted_settings(start.run.settings, warmup, start.given, start.run.library)
    if settings.twin and has_masks(warmup):
        if start.given.get("twin"):
            raise InputError(f"twin=true needs a twin, but {warmup.spec.name} has action masks")
        settings = dataclasses.replace(settings, twin=False)
    if start.teacher is None:
        return settings
    taught: dict[str, Any] = _TAUGHT | ({"memory": True} if warmup.spec.agent_count == 1 else {})
    return dataclasses.replace(
        settings, **{k: v for k, v in taught.items() if k not in start.given}
    )


def _train_in_twin(
    start: Start, deadline: float, twin: Twin, given: Mapping[str, Any], policy: Policy
) -> tuple[Policy, State]:
    """A run of its own. It goes on from the policy so far only if that came from a teacher."""
    own = ("steps", "stop_early", "worlds", "warmup", "twin")
    given = {**{k: v for k, v in start.given.items() if k not in own}, **given, "twin": False}
    with open_simulator(Source(twin), Runtime(1)) as simulator:
        spec = simulator.spec
    described: dict[str, Any] = {"options": {}}
    run = Checkpoint(
        OWN, choose_settings(spec, 0, given), spec.roles, described, {}, start.run.seed
    )
    source, seconds = Source(twin, spec.training["options"]), deadline - time.monotonic()
    teacher = None if start.teacher is None else policy
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inner = Start(source, Runtime(), run, given, folder, max(seconds, _LEAST_SECONDS), teacher)
        state = learn(inner, Monitor(folder, tensorboard=False, quiet=True)).state
        return load_policy(folder), state or {}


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
