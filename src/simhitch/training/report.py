"""The end of a run: the policy against its rivals, the verdict, and the report."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.comparison import Comparison, Verdict, compare, judge, write_report
from simhitch.comparison.run import named_controllers
from simhitch.contract import Simulator, Spec
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.resolve import make_controller, untuned_call
from simhitch.diagnosis import Diagnosis
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.policy import Policy, save_policy
from simhitch.policy.samples import with_samples
from simhitch.rivals import default_rivals, with_numbers
from simhitch.sources.source import Source
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.folder import REPORT, RIVAL

_OURS = "policy"
_SLOW_BASELINES = ("mpc",)
_TUNING_SHARE = 0.2  # of the run's steps, or of its time
_FEWEST_EPISODES, _USUAL_EPISODES, _MOST_EPISODES = 6, 50, 300
_LIMIT_ACCURACY = 3  # episodes in the verdict, times the chance that a limit allows


def choose_rivals(against: Any, simulator: Simulator) -> dict[str, Any]:
    """The user's and the source's own, by name. A wrong one is refused before any training.

    One that is still to be tuned comes as a `ControllerCall`.
    """
    rivals = named_controllers(against) if against else {}
    if _OURS in rivals:
        rivals["earlier policy"] = rivals.pop(_OURS)
    for name, each in rivals.items():
        if call := untuned_call(each, simulator):
            rivals[name] = call
        else:
            make_controller(each, simulator)
    own = [name for name in simulator.baselines() if name not in _SLOW_BASELINES]
    return rivals | {name: name for name in own if name not in rivals}


def judged(
    policy: Policy,
    rivals: Mapping[str, Any],
    run: Checkpoint,
    source: Source,
    runtime: Runtime,
    folder: Path,
    episodes: int,
    seconds: float | None,
) -> tuple[Comparison, Verdict]:
    """On episodes that neither trained nor chose the policy, nor tuned a rival."""
    steps = int(_TUNING_SHARE * run.steps)
    rivals = {
        name: with_numbers(each, source, runtime, run.seed)
        if isinstance(each, ControllerCall)
        else each
        for name, each in rivals.items()
    }
    if not rivals.keys() - {"random"}:
        rivals |= default_rivals(source, runtime, run.seed, steps=steps, seconds=seconds)
    comparison = compare(
        source,
        {_OURS: policy, **rivals, "random": "random"},
        episodes=episodes,
        seed=run.seed,
        worlds=runtime.worlds,
        workers=None if runtime.chosen_workers else runtime.workers,
        timeout=runtime.timeout,
    )
    verdict = judge(comparison, _OURS)
    if isinstance(rival := rivals.get(verdict.rival), Policy):
        with open_simulator(source, runtime.with_worlds(1)) as simulator:
            save_policy(with_samples(rival, simulator), folder / RIVAL)
        text = f" It is {rival.about['controller']}." if "controller" in rival.about else ""
        where = f"{verdict.rival} is saved as {folder / RIVAL}.{text}"
        verdict = dataclasses.replace(verdict, lines=(*verdict.lines, where))
    return comparison, verdict


def verdict_episodes(run: Checkpoint, spec: Spec) -> int:
    """A share of those trained on; and more where a limit allows so few that none would show."""
    chances = [each.chance for each in spec.limits.values() if each.chance]
    wanted = np.clip(_LIMIT_ACCURACY / min(chances, default=1), _USUAL_EPISODES, _MOST_EPISODES)
    return int(np.clip(run.episodes // 10, _FEWEST_EPISODES, wanted))


def write_run_report(
    folder: Path,
    comparison: Comparison,
    lines: Sequence[str],
    run: Checkpoint,
    policy: Policy,
    diagnosis: Diagnosis,
) -> None:
    steps, returns = np.reshape(run.curve or run.evaluations, (-1, 2)).T
    facts = _facts(run, comparison, policy)
    write_report(
        comparison,
        folder / REPORT,
        curve=(steps, returns),
        facts=facts,
        lines=[*diagnosis.lines, *lines],
        sections=diagnosis.sections,
    )


def _facts(run: Checkpoint, comparison: Comparison, policy: Policy) -> dict[str, str]:
    memories = [
        memory for each in policy.roles.values() if (memory := getattr(each, "memory", None))
    ]
    memory = "none: an action depends on the present observation alone"
    if memories:
        has_lags = any(each.time_constants for each in memories)
        memory = "its past observations and actions" if has_lags else "its last action"
    facts = {
        "algorithm": f"{run.settings.algo.upper()} on {run.library}",
        "memory": memory,
        "steps": f"{run.steps:,}; the policy is that of step {policy.about['steps']:,}",
        "episodes": f"{run.episodes:,}",
        "lost episodes": f"{run.lost:,}",
        "seed": str(run.seed),
        "settings": _listed(run.settings.in_use()),
    }
    options = comparison.spec.training.get("options", {})
    if differing := {k: v for k, v in options.items() if k not in run.source["options"]}:
        facts["options while training"] = _listed(differing)
    return facts


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
