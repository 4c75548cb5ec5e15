"""The one stepping loop, for training, comparison and recording alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from simhitch.contract import (
    LOST,
    Actions,
    Array,
    Choice,
    Controller,
    Frame,
    InputError,
    Rows,
    Simulator,
    SimulatorError,
    Values,
    take,
)
from simhitch.encoding.checks import checked_actions
from simhitch.randomness.seeds import EpisodeSeeds
from simhitch.stepping.ledger import Ledger, Transitions

EVERY_EPISODE = range(2**62)
LONGEST_EPISODE = 100_000
"""Steps after which a simulator that declares no horizon is taken never to end. One that is
driven by events may make a hundred times as many decisions."""


@dataclass(frozen=True)
class Plan:
    """Which episodes to run. An episode's number and the run's seed fix all of its randomness."""

    seed: int
    episodes: Sequence[int]
    start: Values = field(default_factory=dict)
    """Fixed starts, indexed by episode number."""
    repeats: int = 1
    """So many consecutive episodes share one seed."""


@dataclass(slots=True)
class Ended:
    """Episodes that have just ended; every array has one entry for each."""

    episode: Array
    seed: Array
    returns: Array
    """The rewards of all agents, summed. Meaningless where `lost`, as are the metrics."""
    decisions: Array
    lost: Array
    metrics: Values


@dataclass(slots=True)
class Progress:
    """What one step brought. A memo's "episode" is the number of its decision's episode."""

    transitions: Mapping[str, Transitions]
    ended: Sequence[Ended]


class Rollout:
    """Runs a plan on a simulator's worlds, giving each the next episode when it is free."""

    def __init__(
        self,
        simulator: Simulator,
        plan: Plan,
        on_begin: Callable[[Array, Array], None] = lambda worlds, seeds: None,
    ) -> None:
        self.simulator = simulator
        self.episode = np.zeros(simulator.worlds, np.int64)
        """For each world, the number of its episode; `seed` and `time` likewise."""
        self.seed = np.zeros(simulator.worlds, np.int64)
        self.time = np.zeros(simulator.worlds)
        self.begun = 0
        self.deciding: dict[str, Rows] = {}
        """The rows that await an action, by role. Empty before `start`, and at the plan's end."""
        self.ledger = Ledger(simulator.worlds)
        self._plan, self._seeds = plan, EpisodeSeeds(plan.seed)
        self._on_begin = on_begin

    def start(self, worlds: Array | None = None) -> Progress:
        """Begins the next episodes in these worlds, or in all. What ran in them is abandoned."""
        worlds = np.arange(self.simulator.worlds) if worlds is None else worlds
        self.pause(worlds)
        return self._settle(worlds, {}, [], [self.deciding])

    def pause(self, worlds: Array) -> dict[str, Rows]:
        """Takes these worlds' rows out of `deciding`, and gives them."""
        paused, going = {}, {}
        for role, rows in self.deciding.items():
            inside = np.isin(rows.world, worlds)
            paused[role], going[role] = rows.take(inside), rows.take(~inside)
        self._await([going])
        return paused

    def resume(self, paused: Mapping[str, Rows]) -> None:
        self._await([self.deciding, paused])

    def advance(self, actions: Mapping[str, Values], memos: Mapping[str, Values]) -> Progress:
        """Answer every deciding row. Each memo comes back with the outcome of its decision."""
        answers = {}
        for role, rows in self.deciding.items():
            memo = {**memos.get(role, {}), "episode": self.episode[rows.world]}
            self.ledger.decide(role, rows, memo)
            answers[role] = Actions(rows.world, rows.agent, actions[role])
        frame = self.simulator.step(answers)
        transitions = self.ledger.enter(frame)
        ended: list[Ended] = []
        return self._settle(self._note(frame, ended), transitions, ended, [frame.deciding()])

    def _settle(
        self,
        free: Array,
        transitions: Mapping[str, Transitions],
        ended: list[Ended],
        waiting: list[Mapping[str, Rows]],
    ) -> Progress:
        # A loop, because an episode can end or be lost before its first decision.
        while len(free) and self.begun < len(self._plan.episodes):
            frame = self._begin(free)
            self.ledger.enter(frame)
            waiting.append(frame.deciding())
            free = self._note(frame, ended)
        self._await(waiting)
        return Progress(transitions, ended)

    def _await(self, waiting: Sequence[Mapping[str, Rows]]) -> None:
        self.deciding = {
            role: Rows.merge(parts)
            for role in self.simulator.spec.roles
            if (parts := [each[role] for each in waiting if each.get(role)])
        }

    def _begin(self, free: Array) -> Frame:
        numbers = np.asarray(self._plan.episodes[self.begun : self.begun + len(free)])
        worlds = free[: len(numbers)]
        seeds = self._seeds[numbers // self._plan.repeats]
        self.begun += len(numbers)
        self.episode[worlds], self.seed[worlds] = numbers, seeds
        self.ledger.begin(worlds)
        frame = self.simulator.reset(worlds, seeds, take(self._plan.start, numbers))
        self._on_begin(worlds, seeds)
        return frame

    def _note(self, frame: Frame, ended: list[Ended]) -> Array:
        """Adds the frame's finished episodes to `ended`, and gives their worlds."""
        self.time[frame.worlds] = frame.time
        (over,) = frame.state.nonzero()  # RUNNING is 0
        worlds: Array = frame.worlds[over]
        if len(worlds):
            ended.append(
                Ended(
                    self.episode[worlds],
                    self.seed[worlds],
                    self.ledger.returns[worlds],
                    self.ledger.decisions[worlds],
                    frame.state[over] == LOST,
                    take(frame.metrics, over),
                )
            )
        return worlds


def play(
    simulator: Simulator,
    controller: Controller,
    plan: Plan,
    *,
    remember: bool = False,
    worlds: Array | None = None,
) -> Iterator[Progress]:
    """Runs a plan under a controller, step by step, on these worlds or on all.

    With `remember`, each memo holds its decision's "time", every "observation.NAME", every
    "action.NAME" as it was applied, and for each Choice action its mask, "allowed.NAME".
    """
    spec = simulator.spec
    rollout = Rollout(simulator, plan, controller.begin)
    yield rollout.start(worlds)
    longest = LONGEST_EPISODE * ((spec.agent_count or 1) if spec.simultaneous else 100)
    may_be_endless, paused = spec.horizon is None, dict[str, Rows]()
    while rollout.deciding:
        if may_be_endless and not paused and rollout.ledger.decisions.sum() > longest:
            # One world goes on alone, so that finding out does not cost every world as much.
            first = min(rows.world[0] for rows in rollout.deciding.values())
            paused = rollout.pause(np.arange(first + 1, simulator.worlds))
        if spec.horizon is None and rollout.ledger.decisions.max() > longest:
            raise InputError(
                f"{spec.name}: an episode has not ended after {longest:,} decisions;"
                " give it a time limit, as in --set horizon=500"
            )
        actions, memos = {}, {}
        for role, rows in rollout.deciding.items():
            actions[role] = _decide(controller, role, rows, rollout)
            if remember:
                memos[role] = _memo(role, rows, actions[role], rollout)
        progress = rollout.advance(actions, memos)
        if may_be_endless and progress.ended:
            may_be_endless = False
            rollout.resume(paused)
        yield progress


def _memo(role: str, rows: Rows, actions: Values, rollout: Rollout) -> Values:
    memo = {"time": rollout.time[rows.world]}
    memo |= {f"observation.{name}": each for name, each in rows.observation.items()}
    memo |= {f"action.{name}": each for name, each in actions.items()}
    for name, declared in rollout.simulator.spec.roles[role].action.items():
        if isinstance(declared, Choice):
            anything = np.ones((len(rows), declared.alternatives), bool)
            memo[f"allowed.{name}"] = rows.allowed.get(name, anything)
    return memo


def _decide(controller: Controller, role: str, rows: Rows, rollout: Rollout) -> Values:
    spec = rollout.simulator.spec
    try:
        return checked_actions(spec.roles[role].action, controller.act(role, rows), rows.world)
    except SimulatorError as error:
        error.simulator = f"the controller of {spec.name}"
        if error.world is not None:
            error.seed = int(rollout.seed[error.world])
            error.step = int(rollout.ledger.decisions[error.world]) + 1
        raise
