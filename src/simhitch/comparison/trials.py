"""Runs trials, here or on a cluster."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from simhitch.comparison.playing import Played, Trial, play_trial, returns_of
from simhitch.contract import Simulator, Spec
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.sources.source import Source
from simhitch.terminal import progress_bar


def run_trials(
    title: str,
    source: Source,
    runtime: Runtime,
    trials: Sequence[Trial],
    opened: Simulator | None = None,
) -> list[Played]:
    """On the simulator that is `opened`, if any. Else one is open at a time."""
    with progress_bar(title, sum(len(each.plan.episodes) for each in trials)) as count:
        if opened:
            return [play_trial(opened, each, count) for each in trials]
        return list((_on_cluster if runtime.ray else _here)(source, runtime, trials, count))


def copies_share_luck(source: Source, runtime: Runtime, spec: Spec, trial: Trial) -> bool:
    """Whether two new copies play an episode alike, though one copy does not do so twice.

    Each then has a generator with a fixed seed, or goes through its cases in order. Episodes side
    by side would be one sample that looks like many.
    """
    if (runtime.worlds or max(spec.batch, runtime.workers)) == 1:
        return False
    twice = Trial(trial.name, trial.controller, dataclasses.replace(trial.plan, episodes=[0, 0]))
    with open_simulator(source, runtime.with_worlds(2)) as simulator:
        one, other = returns_of(simulator, twice)
    return one == other


def _here(
    source: Source, runtime: Runtime, trials: Sequence[Trial], count: Callable[[int], Any]
) -> Iterator[Played]:
    for _, group in itertools.groupby(trials, lambda each: each.sweep_options):
        alike = list(group)
        with _open_for(source, runtime, alike[0]) as simulator:
            yield from (play_trial(simulator, each, count) for each in alike)


def _on_cluster(
    source: Source, runtime: Runtime, trials: Sequence[Trial], count: Callable[[int], Any]
) -> Iterator[Played]:
    from simhitch.execution.cluster import on_cluster

    controllers = {each.name: each.controller for each in trials}
    for played in on_cluster(source, runtime, controllers.values(), _play_alone, trials):
        count(len(played.episodes["episode"]))
        yield played


def _play_alone(source: Source, runtime: Runtime, trial: Trial) -> Played:
    with _open_for(source, runtime, trial) as simulator:
        return play_trial(simulator, trial, lambda _: None)


def _open_for(source: Source, runtime: Runtime, trial: Trial) -> Simulator:
    varied = Source(source.origin, {**source.options, **(trial.sweep_options or {})})
    return open_simulator(varied, runtime, len(trial.plan.episodes))
