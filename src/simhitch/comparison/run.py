"""`compare`: the same episodes for each controller."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.comparison.comparison import Comparison, checked_episode
from simhitch.comparison.playing import Played, Trial, replayed, result_of
from simhitch.comparison.report import write_report
from simhitch.comparison.results import Result
from simhitch.comparison.sweep import read_axes
from simhitch.comparison.sweeping import EPISODES_A_POINT, checked_axes, run_sweep
from simhitch.comparison.trials import copies_share_luck, run_trials
from simhitch.contract import InputError, Picture, Spec, Values
from simhitch.contract.errors import say_mended
from simhitch.controllers.resolve import make_controller, untuned_call
from simhitch.execution.choosing import choose_workers
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.files.atomic import PathLike, check_unused, replacing, sole_writer
from simhitch.files.strict_json import name_of
from simhitch.randomness.seeds import episode_seeds
from simhitch.rivals import with_numbers
from simhitch.sources.source import Source, split_keywords
from simhitch.stepping.episodes import slices
from simhitch.stepping.rollout import Plan
from simhitch.stepping.starts import make_plan, most_episodes

DEFAULT_EPISODES = 50
_CLUSTER_SLICES = 16  # for each controller
_ONE_COPY = (
    "Copies of it would all have the same luck, so each controller ran its episodes one after"
    " another, on one new copy."
)


def compare(
    source: Any,
    controllers: Any,
    *more: Any,
    episodes: int | None = None,
    starts: Any = None,
    seed: int = 0,
    sweep: Any = None,
    episode: int | Sequence[int] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    worlds: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Comparison:
    """Runs each controller on the same seeds and starts.

    `controllers` is a list, or a mapping from name to controller; they may also be given one by
    one. "pid" and "constant" are tuned first, unless they come with their numbers.
    `starts` is "random", "grid", "grid:POINTS", a CSV or .npy file, or arrays. `sweep` is
    {name: (low, high[, points])} for one or two start fields or options. With `out`, that folder
    gets `comparison.json` and `report.html`, which also draws each `episode`. `options`, and any
    other keyword, are the source's options.
    """
    named = named_controllers(controllers, more)
    source, ours = split_keywords(source, options, keywords, sweep=sweep, episode=episode)
    faults = None if out is None else Path(out) / "faults"
    runtime = Runtime(worlds, workers or 0, timeout, ray, faults, paired=True)
    axes = checked_axes(read_axes(ours["sweep"]), source, runtime) if ours["sweep"] else []
    wanted = [] if ours["episode"] is None else np.ravel(ours["episode"]).tolist()
    most = most_episodes(episodes, starts, DEFAULT_EPISODES)
    with _output(out, overwrite):
        if workers is None:
            runtime = choose_workers(source, runtime, episodes=most * len(named))
        with open_simulator(source, runtime.with_worlds(1) if ray else runtime, most) as simulator:
            spec = simulator.spec
            plan = make_plan(spec, seed, episodes, starts, DEFAULT_EPISODES)
            chosen = [checked_episode(each, len(plan.episodes)) for each in wanted]
            untuned = {n: call for n in named if (call := untuned_call(named[n], simulator))}
            for each in (named[name] for name in named if name not in untuned):
                make_controller(each, simulator)  # a wrong one is refused before any has run
            named |= {n: with_numbers(c, source, runtime, plan.seed) for n, c in untuned.items()}
            trials = _trials(named, plan, runtime)
            if ray:
                simulator.close()
            played = run_trials("Comparing", source, runtime, trials, None if ray else simulator)
        notes = _pairing_notes(spec, trials, played)
        notes += [f"{name} was tuned on other episodes, as {named[name]}" for name in untuned]
        if not played[0].simulator_repeats and copies_share_luck(source, runtime, spec, trials[0]):
            notes.append(_ONE_COPY)
            runtime = dataclasses.replace(runtime, worlds=1, ray=None)
            trials = _trials(named, plan, runtime)
            played = [run_trials("Comparing", source, runtime, [each])[0] for each in trials]
        each_has = len(played) // len(named)
        results = [
            result_of(spec, name, played[place * each_has :][:each_has])
            for place, name in enumerate(named)
        ]
        afterwards = dataclasses.replace(runtime, worlds=1, faults=None)
        comparison = Comparison(
            spec,
            source.options,
            plan.seed,
            episode_seeds(plan.seed, np.asarray(plan.episodes)),
            plan.start,
            results,
            partial(_illustrate, source, afterwards, results),
            notes=notes,
            replay=partial(_replay, source, afterwards, named, plan),
            chosen_episodes=chosen,
        )
        if axes:
            if episodes is None and not plan.start:
                plan = Plan(plan.seed, range(EPISODES_A_POINT))
            swept = run_sweep(axes, source, runtime, named, plan, comparison)
            comparison = dataclasses.replace(comparison, sweep=swept)
        if out is not None:
            with replacing(Path(out) / "comparison.json") as path:
                path.write_text(json.dumps(comparison.to_json()) + "\n", encoding="utf-8")
                write_report(comparison, Path(out) / "report.html")  # both are replaced, or neither
    return comparison


def named_controllers(controllers: Any, more: Sequence[Any] = ()) -> dict[str, Any]:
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


@contextmanager
def _output(out: PathLike | None, overwrite: bool) -> Iterator[None]:
    """Holds the folder. An earlier comparison's faults go only once the new one is written."""
    if out is None:
        yield
        return
    with sole_writer(out):
        if not overwrite:
            check_unused(out)
        earlier = list(filter(_is_fault, Path(out).glob("faults/[0-9]*.json")))
        yield
        for each in earlier:
            each.unlink(missing_ok=True)


def _is_fault(path: Path) -> bool:
    from simhitch.execution.workers.faults import Fault

    try:
        Fault.load(path)
    except InputError:
        return False
    return True


def _trials(named: Mapping[str, Any], plan: Plan, runtime: Runtime) -> list[Trial]:
    plans = slices(plan, math.ceil(len(plan.episodes) / _CLUSTER_SLICES)) if runtime.ray else [plan]
    return [
        Trial(name, controller, each, checks_simulator=not place)
        for place, (name, controller) in enumerate(named.items())
        for each in plans
    ]


def _pairing_notes(spec: Spec, trials: Sequence[Trial], played: Sequence[Played]) -> list[str]:
    unpaired = (
        f"The episodes are not paired by their seeds: with the same seed and actions, {spec.name}"
        " did not do the same twice, so controllers may meet different luck. `simhitch check` looks"
        " for the cause."
    )
    return [unpaired] * (not played[0].simulator_repeats) + [
        f"The episodes of {trial.name} do not repeat: shown the same again, it acted differently."
        " It draws random numbers that the seed does not fix, or has a memory that episodes share;"
        " a class is made anew for each episode."
        for trial, each in zip(trials, played, strict=True)
        if not each.controller_repeats
    ]


def _illustrate(
    source: Source, runtime: Runtime, results: Sequence[Result]
) -> dict[str, Sequence[Picture]]:
    if not any(each.scenes for each in results):
        return {}
    with open_simulator(source, runtime) as simulator:
        return {each.name: simulator.illustrate(each.scenes) for each in results if each.scenes}


def _replay(
    source: Source,
    runtime: Runtime,
    named: Mapping[str, Any],
    plan: Plan,
    result: Result,
    episode: int,
) -> Mapping[str, Values]:
    trial = Trial(result.name, named[result.name], dataclasses.replace(plan, episodes=[episode]))
    with open_simulator(source, runtime) as simulator:
        found, rows = replayed(simulator, trial)
    if not math.isclose(found, result.returns[episode], rel_tol=1e-3, abs_tol=1e-9):
        say_mended(
            f"episode {episode} of {result.name} was run again to be shown, and did not repeat:"
            f" its return is {found:g}, and was {result.returns[episode]:g}"
        )
    return rows
