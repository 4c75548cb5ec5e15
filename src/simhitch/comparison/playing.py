"""One controller plays a plan, and what it did becomes a `Result`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simhitch.comparison.behaviour import Behaviour
from simhitch.comparison.filming import Filmed
from simhitch.comparison.pairing import FirstEpisodes
from simhitch.comparison.results import Crossings, Result
from simhitch.comparison.statistics import Estimate
from simhitch.comparison.traces import Trace
from simhitch.comparison.trajectories import Recorded
from simhitch.contract import TRUNCATED, Array, Simulator, SimulatorError, Spec, Values, join
from simhitch.controllers.resolve import make_controller
from simhitch.randomness.global_generators import always_swapped
from simhitch.stepping.episodes import episode_columns
from simhitch.stepping.rollout import Ended, Plan, play

_MOST_KEPT = 32_000_000  # bytes of one controller's rows; a later episode is run again if wanted


@dataclass(frozen=True)
class Trial:
    """A controller, and the episodes that it is to play."""

    name: str
    controller: Any
    plan: Plan
    checks_simulator: bool = False
    """Whether to find out if the simulator repeats. Once is enough."""
    sweep_options: Mapping[str, Any] | None = None
    """At a point of a sweep, where only figures are kept and an error ends only this trial."""


@dataclass
class Played:
    """What came of a trial."""

    is_random: bool
    episodes: Values = field(default_factory=dict)
    behaviours: list[Behaviour] = field(default_factory=list)
    traces: Mapping[str, Trace] = field(default_factory=dict)
    trajectories: list[tuple[str, Values]] = field(default_factory=list)
    scenes: Sequence[Values] = ()
    simulator_repeats: bool = True
    controller_repeats: bool = True
    error: str | None = None


@always_swapped()
def play_trial(simulator: Simulator, trial: Trial, count: Callable[[int], Any]) -> Played:
    spec, plan, detailed = simulator.spec, trial.plan, trial.sweep_options is None
    controller = make_controller(trial.controller, simulator)
    played = Played(isinstance(trial.controller, str) and trial.controller == "random")
    room = _MOST_KEPT * len(plan.episodes) / (plan.episodes[-1] + 1) * detailed

    def deliver(role: str, table: Values) -> None:
        nonlocal room
        played.behaviours.append(Behaviour.of(spec, role, table))
        room -= sum(each.nbytes for each in table.values())
        if room >= 0:
            played.trajectories.append((role, table))

    is_first = detailed and plan.episodes[0] == 0
    first = FirstEpisodes(simulator, len(plan.episodes))
    filmed = Filmed(first if is_first else simulator, rolling=is_first)
    roles = [name for name, role in spec.roles.items() if role.loops or spec.limits]
    recorded = Recorded(filmed, roles, plan.episodes, deliver)
    played.traces = {name: Trace(role) for name, role in spec.roles.items() if detailed}
    ended: list[Ended] = []
    cut_off: set[int] = set()
    try:
        for progress in play(recorded, controller, plan, remember=detailed):
            for role, each in progress.transitions.items():
                if detailed:
                    played.traces[role].add(each.memo, each.outcome.agent, each.outcome.reward)
                cut_off.update(each.memo["episode"][each.outcome.status == TRUNCATED].tolist())
            ended += progress.ended
            count(sum(len(each.episode) for each in progress.ended))
    except SimulatorError as error:
        if not detailed:
            lost = _lost(plan)
            return Played(played.is_random, _episodes(spec, [lost], set()), error=str(error))
        error.simulator = f"with {trial.name!r}, {error.simulator or spec.name}"
        raise
    recorded.flush()
    played.episodes, played.scenes = _episodes(spec, ended, cut_off), filmed.scenes
    if is_first:
        played.simulator_repeats = not trial.checks_simulator or first.simulator_repeats()
        played.controller_repeats = first.controller_repeats(controller)
    return played


def _lost(plan: Plan) -> Ended:
    zeros = np.zeros(len(plan.episodes), np.int64)
    return Ended(np.asarray(plan.episodes), zeros, zeros, zeros, zeros == 0, {})


def _episodes(spec: Spec, ended: Sequence[Ended], cut_off: set[int]) -> Values:
    episodes = episode_columns(ended, spec.metrics)
    episodes["terminated"] = ~np.isin(episodes["episode"], list(cut_off)) & ~episodes["lost"]
    return episodes


def result_of(spec: Spec, name: str, parts: Sequence[Played]) -> Result:
    """From the trials that together played a whole plan, in order."""
    episodes = join([part.episodes for part in parts])
    first, *rest = parts
    for part in rest:
        for role, trace in part.traces.items():
            first.traces[role].absorb(trace)
    tables = defaultdict(list)
    for role, table in (each for part in parts for each in part.trajectories):
        tables[role].append(table)
    behaviour = Behaviour.join([each for part in parts for each in part.behaviours])
    lost = episodes["episode"][episodes["lost"]]

    def by_episode(found: Values | None) -> Array:
        excess = np.full(len(episodes["episode"]), np.nan)
        if found:
            np.fmax.at(excess, found["episode"], found["excess"])
        return excess

    return Result(
        name,
        episodes["return"],
        episodes["steps"],
        episodes["terminated"],
        {metric: episodes[f"metric.{metric}"] for metric in spec.metrics},
        {role: trace.sample(lost) for role, trace in first.traces.items()},
        first.scenes,
        behaviour.loops,
        {n: Estimate.of(v["travel"], v["episode"], floor=0) for n, v in behaviour.travel.items()},
        {n: Crossings(v, by_episode(behaviour.excess.get(n))) for n, v in spec.limits.items()},
        {role: join(each) for role, each in tables.items()},
        first.is_random,
    )


@always_swapped()
def returns_of(simulator: Simulator, trial: Trial) -> list[float]:
    steps = play(simulator, make_controller(trial.controller, simulator), trial.plan)
    return [value for each in steps for ended in each.ended for value in ended.returns.tolist()]


def replayed(simulator: Simulator, trial: Trial) -> tuple[float, Mapping[str, Values]]:
    """The return of a trial of one episode, and its rows by role."""
    tables: dict[str, Values] = {}
    roles, episodes = list(simulator.spec.roles), trial.plan.episodes
    recorded = Recorded(simulator, roles, episodes, tables.__setitem__)
    (found,) = returns_of(recorded, trial)
    recorded.flush()
    return found, tables
