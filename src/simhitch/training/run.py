"""`train`: choose the settings, learn, save, and report."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from simhitch.checking import Finding, check_before_training
from simhitch.comparison import Comparison, Verdict
from simhitch.contract import InputError, SimhitchError, Simulator
from simhitch.controllers.call import ControllerCall
from simhitch.diagnosis import DIAGNOSIS_WORLDS, Diagnosis, diagnose
from simhitch.execution.choosing import choose_workers
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.files.atomic import PathLike, sole_writer
from simhitch.loading.user_code import check_count, check_seconds
from simhitch.policy import Policy, load_policy, save_policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.policy.samples import with_samples
from simhitch.randomness.seeds import run_seed
from simhitch.rivals import with_numbers
from simhitch.sources.source import Source, split_keywords
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.demonstrations import as_dataset
from simhitch.training.folder import FAULTS, continued, earlier_run
from simhitch.training.model_based import with_twin_chosen
from simhitch.training.monitor import Monitor
from simhitch.training.report import choose_rivals, judged, verdict_episodes, write_run_report
from simhitch.training.seeds import learn_with_seeds
from simhitch.training.settings import OWN, Settings, checked_settings, choose_settings
from simhitch.training.start import Start, learn, learner_of, seconds_a_decision
from simhitch.training.trust import with_doubts

_LEARNING_SHARE, _TUNING_SHARE = 0.7, 0.15  # of a budget by the clock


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
    """The policy against its rivals, on episodes that it was not trained on."""
    verdict: Verdict | None = None
    """Whether it is worth deploying in their place."""
    diagnosis: Diagnosis = dataclasses.field(default_factory=Diagnosis)
    """Why it did not learn what was meant. It has no `lines` when all is well."""


def train(
    source: Any,
    out: PathLike,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    against: Any = None,
    start_from: Any = None,
    algo: str | None = None,
    library: str | None = None,
    settings: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    check: bool = True,
    tensorboard: bool = False,
    worlds: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Trains one policy for each role, and writes `policy.safetensors` and `report.html` in `out`.

    A step is one decision of one agent. Without `steps`, it stops when learning has levelled off,
    or after `minutes`. `library` is "sb3" or "rllib", in place of our own learner. `settings`
    overrides any of `Settings`. `seeds` trains so many times, and keeps the best. `against` are
    rivals for the verdict, as `compare` takes them, and `episodes` is the number in it.
    `start_from` is a controller, a dataset or an earlier run, to imitate and then improve on.
    `options`, and any other keyword, are the source's options.
    With `resume`, whatever is not given again is as it was.
    """
    began, folder = time.monotonic(), Path(out)
    source, ours = split_keywords(
        source,
        options,
        keywords,
        minutes=minutes,
        seeds=seeds,
        against=against,
        start_from=start_from,
    )
    named = {"steps": steps, "algo": algo, "worlds": worlds}
    given = checked_settings(
        {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
    )
    episodes = None if episodes is None else check_count("episodes", episodes)
    budget = math.inf if ours["minutes"] is None else 60 * check_seconds("minutes", ours["minutes"])
    count = 1 if ours["seeds"] is None else check_count("seeds", ours["seeds"], most=1000)
    monitor = Monitor(folder, tensorboard)
    with sole_writer(folder):
        if (earlier := earlier_run(folder, resume, overwrite)) and count > 1:
            raise InputError("--resume goes on with the one run that was kept; leave out --seeds")
        how = {"worlds": given.get("worlds"), "workers": workers, "timeout": timeout, "ray": ray}
        runtime = Runtime.from_json(
            earlier.runtime if earlier else {}, **how, faults=folder / FAULTS
        )
        source = source.restored(earlier.source) if earlier else source
        library = library or (earlier.library if earlier else _library_for(given, runtime, count))
        if (teacher := ours["start_from"]) is not None and (earlier or library != OWN):
            cause = "--resume" if earlier else f"--with {library}"
            raise InputError(f"--from begins a run of our own learner; leave out {cause}")
        findings = _prepare(source, runtime, library, count, check and not earlier)

        with open_simulator(source, runtime.with_worlds(1)) as simulator:
            spec, rivals = simulator.spec, choose_rivals(ours["against"], simulator)
            if teacher is not None and not as_dataset(teacher, spec):
                name, teacher = _teaching(teacher, simulator, source, runtime, seed)
                rivals[name] = teacher
            if not spec.has_reward:
                remedy = "`simhitch init` drafts a task file for one"
                raise InputError(f"{spec.name} has no reward of its own; {remedy}")
            seconds = max(_LEARNING_SHARE * budget - (time.monotonic() - began), 0.1 * budget)
            if earlier:
                run = continued(earlier, source, spec, library, given, monitor.say)
            else:
                run = _new_run(simulator, given, runtime, library, seconds)
        if workers is None and not earlier and count == 1 and library != "rllib":
            runtime = choose_workers(source, runtime, steps=run.settings.steps)
        seed = run.seed if seed is None else run_seed(seed)
        run = dataclasses.replace(
            run, source=source.to_json(), runtime=runtime.to_json(), seed=seed
        )

        trained_on = source.with_defaults(spec.training.get("options", {}))
        start = Start(trained_on, runtime, run, given, folder, seconds, teacher)
        if count == 1:
            run, notes = learn(start, monitor), list[str]()
        else:
            run, notes = learn_with_seeds(start, count, source, monitor)

        try:
            return _concluded(start, run, source, rivals, findings, notes, episodes, budget)
        except SimhitchError as error:
            raise InputError(f"{folder / POLICY} is saved, but has no report: {error}") from error


def _prepare(
    source: Source, runtime: Runtime, library: str, seeds: int, check: bool
) -> Sequence[Finding]:
    """Imports the learner, and checks the source meanwhile."""
    learning = runtime if seeds == 1 else dataclasses.replace(runtime, ray=None)
    load_learner, findings = partial(learner_of, library, learning), list[Finding]()
    if check:
        findings += check_before_training(
            source.origin, source.options, supervised=runtime.is_supervised, meanwhile=load_learner
        )
    load_learner()
    return findings


def _teaching(
    controller: Any, simulator: Simulator, source: Source, runtime: Runtime, seed: int | None
) -> tuple[str, Any]:
    """Its name as a rival, and the controller, tuned if it leaves numbers open."""
    ((name, controller), *_) = choose_rivals([controller], simulator).items()
    if isinstance(controller, ControllerCall):
        controller = with_numbers(controller, source, runtime, run_seed(seed or 0))
    return name, controller


def _new_run(
    simulator: Simulator, given: Mapping[str, Any], runtime: Runtime, library: str, seconds: float
) -> Checkpoint:
    spec, speed = simulator.spec, seconds_a_decision(simulator)
    settings = choose_settings(spec, speed, given, runtime.workers, library, seconds)
    settings = with_twin_chosen(settings, spec, given, library, speed, seconds)
    return Checkpoint(library, settings, spec.roles, {}, {}, 0)


def _concluded(
    start: Start,
    run: Checkpoint,
    source: Source,
    rivals: Mapping[str, Any],
    findings: Sequence[Finding],
    notes: Sequence[str],
    episodes: int | None,
    budget: float,
) -> Run:
    """Diagnoses the saved policy, judges it against its rivals, and writes the report."""
    folder, here = start.folder, dataclasses.replace(start.runtime, ray=None, faults=None)
    with open_simulator(source, here.with_worlds(1)) as simulator:
        policy = with_samples(load_policy(folder), simulator)
        episodes = episodes or verdict_episodes(run, simulator.spec)
    save_policy(policy, folder / POLICY)
    worlds = min(run.settings.worlds, DIAGNOSIS_WORLDS)
    with open_simulator(start.source, here.with_worlds(worlds)) as simulator:
        diagnosis = diagnose(simulator, policy, run.learning_curve, start.run.seed, findings)
    tuning = _TUNING_SHARE * budget if math.isfinite(budget) else None
    comparison, verdict = judged(policy, rivals, run, source, here, folder, episodes, tuning)
    verdict = with_doubts(verdict, policy, comparison, source, start.run.seed)
    verdict = dataclasses.replace(verdict, lines=(*verdict.lines, *notes))
    write_run_report(folder, comparison, verdict.lines, run, policy, diagnosis)
    return Run(folder, policy, run.settings, run.steps, run.lost, comparison, verdict, diagnosis)


def _library_for(given: Mapping[str, Any], runtime: Runtime, seeds: int) -> str:
    if runtime.ray and seeds == 1:
        return "rllib"
    return OWN if given.get("algo", "ppo") == "ppo" else "sb3"
