"""`train`: choose the settings, learn, save, and report."""

import dataclasses
import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.checking import check_before_training
from simhitch.comparison import Comparison, compare, write_report
from simhitch.contract import InputError, SimhitchError, Simulator, Spec, unknown
from simhitch.controllers.basic import RandomController
from simhitch.controllers.resolve import baselines
from simhitch.execution.resolve import make
from simhitch.files.atomic import PathLike, check_unused
from simhitch.loading.extras import needs
from simhitch.loading.user_code import check_count
from simhitch.policy import Policy, load_policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.randomness.seeds import episode_seeds, run_seed
from simhitch.stepping.rollout import Plan, play
from simhitch.training.checkpoint import FILE_NAME as CHECKPOINT
from simhitch.training.checkpoint import Checkpoint, load_checkpoint, storable
from simhitch.training.learner import Job, Learner
from simhitch.training.loop import learn
from simhitch.training.monitor import LOGS, Monitor
from simhitch.training.scaling import EVERY_EPISODE
from simhitch.training.settings import Settings, checked_settings, choose_settings

REPORT = "report.html"
FAULTS = "faults"
_FIXED_ONCE_BEGUN = ("algo", "hidden", "learn_scaling")
_SLOW_BASELINES = ("mpc",)
_PILOT_STEPS, _PILOT_SECONDS = 50, 2.0


@dataclass(frozen=True)
class Run:
    """A finished training run."""

    folder: Path
    policy: Policy
    settings: Settings
    steps: int
    lost: int
    """Episodes that the simulator lost during training."""
    comparison: Comparison
    """The policy against the baselines, on episodes that it was not trained on."""


def train(
    source: Any,
    out: PathLike,
    *,
    steps: int | None = None,
    seed: int | None = None,
    algo: str | None = None,
    library: str | None = None,
    settings: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    check: bool = True,
    tensorboard: bool = False,
    worlds: int | None = None,
    workers: int = 0,
    timeout: float | None = None,
    ray: str | None = None,
    **options: Any,
) -> Run:
    """Trains one policy for each role, and writes `policy.safetensors` and `report.html` in `out`.

    A step is one decision of one agent. `library` is "sb3" or "rllib". `settings` overrides any
    of `Settings`. `episodes` is the number in the report. Other keywords are the source's options.
    With `resume`, whatever is not given again is as it was.
    """
    folder = Path(out)
    named = {"steps": steps, "algo": algo, "worlds": worlds}
    given = checked_settings(
        {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
    )
    episodes = None if episodes is None else check_count("episodes", episodes)
    earlier = _earlier(folder, resume, overwrite)
    library = library or (earlier.library if earlier else "rllib" if ray else "sb3")
    make_learner = _learner(library, ray)
    monitor = Monitor(folder, tensorboard)
    options = {**earlier.options, **options} if earlier else options
    supervision: dict[str, Any] = {
        "workers": workers,
        "timeout": timeout,
        "faults": folder / FAULTS,
    }
    if check and not earlier:
        check_before_training(source, options, supervised=bool(workers) or timeout is not None)

    with make(source, **supervision, **options) as simulator:
        spec, rivals = simulator.spec, [n for n in baselines(simulator) if n not in _SLOW_BASELINES]
        if not spec.has_reward:
            raise InputError(
                f"{spec.name} has no reward of its own; `simhitch init` drafts a task file for one"
            )
        if earlier:
            run = _continued(earlier, spec, library, given)
        else:
            chosen = choose_settings(spec, _seconds_a_decision(simulator), given, workers)
            run = Checkpoint(library, chosen, spec.roles, {}, 0)
    seed = run.seed if seed is None else run_seed(seed)
    run = dataclasses.replace(run, options=storable(options), seed=seed)

    job = Job(
        source,
        {**spec.training.get("options", {}), **options, **supervision},
        spec,
        run.settings,
        int(episode_seeds(seed, -1 - run.steps)[0]),  # no episode of the report has this number
        ray,
        run.state,
    )
    with closing(make_learner(job)) as learner:
        _clear(folder, keep_logs=earlier is not None)
        run = learn(learner, run, spec.name, folder, monitor)

    policy = load_policy(folder)
    try:
        comparison = compare(
            source,
            {"policy": policy} | {name: name for name in rivals},
            episodes=episodes or int(np.clip(run.episodes // 20, 3, 50)),
            seed=seed,
            workers=workers,
            timeout=timeout,
            **options,
        )
    except SimhitchError as error:
        raise InputError(f"{folder / POLICY} is saved, but has no report: {error}") from error
    curve = np.reshape(run.curve, (-1, 2))
    write_report(
        comparison, folder / REPORT, curve=(curve[:, 0], curve[:, 1]), facts=_facts(run, job)
    )
    return Run(folder, policy, run.settings, run.steps, run.lost, comparison)


def _earlier(folder: Path, resume: bool, overwrite: bool) -> Checkpoint | None:
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    if resume and (folder / CHECKPOINT).exists():
        return load_checkpoint(folder / CHECKPOINT)
    if resume and (folder / POLICY).exists():
        raise InputError(f"{folder} has a policy, but no {CHECKPOINT} to resume from")
    if not (resume or overwrite) or folder.is_file():
        check_unused(folder, "--resume or --overwrite")
    return None


def _learner(library: str, ray: str | None) -> Callable[[Job], Learner]:
    if library == "rllib":
        with needs("rllib", "train --with rllib"):
            from simhitch.training.rllib import RllibLearner
        return RllibLearner
    if library != "sb3":
        raise unknown("library", library, ("sb3", "rllib"))
    if ray:
        raise InputError("Stable-Baselines3 trains on one machine; with --ray, use --with rllib")
    with needs("sb3", "train"):
        from simhitch.training.sb3 import sb3_learner
    return sb3_learner


def _continued(run: Checkpoint, spec: Spec, library: str, given: Mapping[str, Any]) -> Checkpoint:
    if library != run.library:
        raise InputError(f"this run began with {run.library}, so it cannot go on with {library}")
    if spec.roles != run.roles:
        raise InputError(f"this run began on a simulator whose fields differ from {spec.name}'s")
    for name in _FIXED_ONCE_BEGUN:
        if given.get(name, was := getattr(run.settings, name)) != was:
            raise InputError(f"this run began with {name}={was}, which cannot change now")
    return dataclasses.replace(run, settings=dataclasses.replace(run.settings, **given))


def _seconds_a_decision(simulator: Simulator) -> float:
    """The median over a few random steps, so that neither compiling nor a busy moment counts."""
    times = []
    for _ in play(simulator, RandomController(simulator), Plan(0, EVERY_EPISODE)):
        times.append(time.perf_counter())
        if len(times) > _PILOT_STEPS or (len(times) > 3 and times[-1] - times[1] > _PILOT_SECONDS):
            break
    spec = simulator.spec
    acting = (spec.agent_count or 1) if spec.simultaneous else 1
    return statistics.median(later - time for time, later in pairwise(times)) / acting


def _clear(folder: Path, keep_logs: bool) -> None:
    """Removes what would describe an earlier policy. Files that are not ours stay."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REPORT).unlink(missing_ok=True)
    if not keep_logs:
        shutil.rmtree(folder / LOGS, ignore_errors=True)


def _facts(run: Checkpoint, job: Job) -> dict[str, str]:
    facts = {
        "algorithm": f"{run.settings.algo.upper()} on {run.library}",
        "steps": f"{run.steps:,}",
        "episodes": f"{run.episodes:,}",
        "lost episodes": f"{run.lost:,}",
        "seed": str(run.seed),
        "settings": _listed(run.settings.in_use()),
    }
    if differing := {
        k: v for k, v in job.spec.training.get("options", {}).items() if k not in run.options
    }:
        facts["options while training"] = _listed(differing)
    return facts


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
