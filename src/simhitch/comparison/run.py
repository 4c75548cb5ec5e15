"""`compare`: the same episodes for each controller."""

import json
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.comparison.filming import Filmed
from simhitch.comparison.report import write_report
from simhitch.comparison.results import Comparison, Result
from simhitch.comparison.traces import Trace
from simhitch.contract import (
    TRUNCATED,
    Controller,
    InputError,
    Picture,
    Simulator,
    SimulatorError,
    Spec,
    Values,
    join,
)
from simhitch.controllers.resolve import make_controller
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.files.atomic import PathLike, check_unused, replacing
from simhitch.files.strict_json import name_of
from simhitch.randomness.seeds import episode_seeds
from simhitch.sources.source import Source
from simhitch.stepping.episodes import episode_columns, slices
from simhitch.stepping.rollout import Ended, Plan, play
from simhitch.stepping.starts import make_plan, most_episodes
from simhitch.terminal import progress_bar

DEFAULT_EPISODES = 50
_CLUSTER_SLICES = 16  # for each controller


def compare(
    source: Any,
    controllers: Any,
    *more: Any,
    episodes: int | None = None,
    starts: Any = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    worlds: int | None = None,
    workers: int = 0,
    timeout: float | None = None,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Comparison:
    """Runs each controller on the same seeds and starts.

    `controllers` is a list, or a mapping from name to controller; they may also be given one by
    one. `starts` is "random", "grid", "grid:POINTS", a CSV or .npy file, or arrays. With `out`,
    that folder gets `comparison.json` and `report.html`. `options`, and any other keyword, are
    the source's options.
    """
    named = _named(controllers, more)
    if out is not None and (not overwrite or Path(out).is_file()):
        check_unused(out)
    faults = None if out is None else Path(out) / "faults"
    source = Source.of(source, options, keywords)
    runtime = Runtime(worlds, workers, timeout, ray, faults)
    most = most_episodes(episodes, starts, DEFAULT_EPISODES)
    with open_simulator(source, runtime.with_worlds(1) if ray else runtime, most) as simulator:
        spec = simulator.spec
        plan = make_plan(spec, seed, episodes, starts, DEFAULT_EPISODES)
        made = {name: make_controller(each, simulator) for name, each in named.items()}
        if faults is not None:
            faults.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(faults, ignore_errors=True)
        with progress_bar("Comparing", len(named) * len(plan.episodes)) as count:
            if ray:
                played = _play_on_cluster(source, runtime, named, plan, count)
            else:
                played = {name: [_play(simulator, name, made[name], plan, count)] for name in made}
    results = [_result(spec, name, parts) for name, parts in played.items()]
    seeds = episode_seeds(plan.seed, np.asarray(plan.episodes))
    illustrate = partial(_illustrate, source, runtime, results)
    comparison = Comparison(spec, source.options, plan.seed, seeds, plan.start, results, illustrate)
    if out is not None:
        with replacing(Path(out) / "comparison.json") as path:
            path.write_text(json.dumps(comparison.to_json()) + "\n", encoding="utf-8")
        write_report(comparison, Path(out) / "report.html")
    return comparison


def _named(controllers: Any, more: Sequence[Any]) -> dict[str, Any]:
    if isinstance(controllers, Mapping):
        pairs = [(str(name), each) for name, each in controllers.items()]
    else:
        listed = controllers if isinstance(controllers, list | tuple) else [controllers]
        pairs = [(name_of(each), each) for each in listed]
    named: dict[str, Any] = {}
    for name, controller in [*pairs, *((name_of(each), each) for each in more)]:
        choices = (name if copy == 1 else f"{name} ({copy})" for copy in range(1, len(named) + 2))
        named[next(each for each in choices if each not in named)] = controller
    if not named:
        raise InputError("name at least one controller, such as 'random'")
    return named


@dataclass(frozen=True)
class _Played:
    """What one controller made of a slice of the plan."""

    episodes: Values
    traces: Mapping[str, Trace]
    scenes: Sequence[Values]


def _play(
    simulator: Simulator, name: str, controller: Controller, plan: Plan, count: Callable[[int], Any]
) -> _Played:
    filmed = Filmed(simulator, rolling=plan.episodes[0] == 0)
    traces = {each: Trace(role) for each, role in simulator.spec.roles.items()}
    ended: list[Ended] = []
    cut_off: set[int] = set()
    try:
        for progress in play(filmed, controller, plan, remember=True):
            for role, each in progress.transitions.items():
                traces[role].add(each.memo, each.outcome.agent, each.outcome.reward)
                cut_off.update(each.memo["episode"][each.outcome.status == TRUNCATED].tolist())
            ended += progress.ended
            count(sum(len(each.episode) for each in progress.ended))
    except SimulatorError as error:
        error.simulator = f"with {name!r}, {error.simulator or simulator.spec.name}"
        raise
    episodes = episode_columns(ended, simulator.spec.metrics)
    episodes["terminated"] = ~np.isin(episodes["episode"], list(cut_off)) & ~episodes["lost"]
    return _Played(episodes, traces, filmed.scenes)


def _play_on_cluster(
    source: Source,
    runtime: Runtime,
    named: Mapping[str, Any],
    plan: Plan,
    count: Callable[[int], Any],
) -> dict[str, list[_Played]]:
    from simhitch.execution.cluster import on_cluster

    plans = slices(plan, math.ceil(len(plan.episodes) / _CLUSTER_SLICES))
    items = [(name, controller, each) for name, controller in named.items() for each in plans]
    played: dict[str, list[_Played]] = {name: [] for name in named}
    outcomes = on_cluster(source, runtime, named.values(), _play_slice, items)
    for (name, _, each), outcome in zip(items, outcomes, strict=True):
        played[name].append(outcome)
        count(len(each.episodes))
    return played


def _play_slice(source: Source, runtime: Runtime, item: tuple[str, Any, Plan]) -> _Played:
    name, controller, plan = item
    with open_simulator(source, runtime, len(plan.episodes)) as simulator:
        return _play(simulator, name, make_controller(controller, simulator), plan, lambda _: None)


def _result(spec: Spec, name: str, parts: Sequence[_Played]) -> Result:
    episodes = join([part.episodes for part in parts])
    first, *rest = parts
    for part in rest:
        for role, trace in part.traces.items():
            first.traces[role].absorb(trace)
    lost = episodes["episode"][episodes["lost"]]
    return Result(
        name,
        episodes["return"],
        episodes["steps"],
        episodes["terminated"],
        {metric: episodes[f"metric.{metric}"] for metric in spec.metrics},
        {role: trace.sample(lost) for role, trace in first.traces.items()},
        first.scenes,
    )


def _illustrate(
    source: Source, runtime: Runtime, results: Sequence[Result]
) -> dict[str, Sequence[Picture]]:
    if not any(each.scenes for each in results):
        return {}
    with open_simulator(source, runtime.with_worlds(1)) as simulator:
        return {each.name: simulator.illustrate(each.scenes) for each in results if each.scenes}
