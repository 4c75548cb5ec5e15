"""Gathers experience in this process, for one learner of each role."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import ClassVar

import numpy as np

from simhitch.contract import Array, Rows, Simulator, Values
from simhitch.policy import Policy, RolePolicy
from simhitch.randomness.seeds import episode_seeds, uniform
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import EVERY_EPISODE, Plan, Rollout
from simhitch.training.advantages import joined
from simhitch.training.evaluation import Evaluation, evaluate
from simhitch.training.learner import Iteration, Learner, Problem, State, part
from simhitch.training.limits import LimitPrices
from simhitch.training.warmup import Warmup

_ROUND_SECONDS = 2.0  # off-policy; only the bar and the checkpoints depend on it
_EVALUATED = 0.012  # an evaluation's steps, as a share of the run's
_FIRST_LENGTH, _DOUBLING = 40, 0.05  # of growing episodes: in steps, and as a share of the run
_PRICES = "limit prices"


class RoleLearner(ABC):
    """Learns one role's policy. A memo gains "episode", and its world's "step"."""

    on_policy: ClassVar[bool] = True
    """Whether it is updated once for each rollout, and not after every step."""

    def begin(self, worlds: Array, episodes: Array) -> None:
        """The episodes with these numbers begin in these worlds."""

    @abstractmethod
    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        """Exploring actions, and the memo that is to come back with their outcomes."""

    @abstractmethod
    def update(self, batch: Transitions, progress: float) -> Mapping[str, float]:
        """Learns from new experience, and gives figures for the log."""

    @abstractmethod
    def policy(self) -> RolePolicy: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...


class LocalLearner(Learner):
    roles: Mapping[str, RoleLearner]

    def __init__(
        self,
        problem: Problem,
        simulator: Simulator,
        warmup: Warmup,
        roles: Mapping[str, RoleLearner],
        held: ExitStack,
    ) -> None:
        super().__init__(problem, warmup)
        self.roles, self._held = roles, held
        self._problem, self._settings, self._warmup = problem, problem.settings, warmup
        self._on_policy = all(each.on_policy for each in roles.values())
        self._limits = LimitPrices(problem.spec.limits if self._on_policy else {})
        if problem.state is not None:
            for name, each in roles.items():
                each.restore(part(name, problem.state))
            stored = problem.state.get(_PRICES, np.empty(0))
            if len(stored) == len(self._limits.multipliers):
                self._limits.multipliers = stored.copy()
        plan = Plan(problem.seed, EVERY_EPISODE, repeats=self._settings.repeats)
        self._rollout = Rollout(simulator, plan, self._begin)
        self._worlds = np.arange(self._settings.worlds)
        self._idle = self._worlds

    def learn(self, progress: float, most: int) -> Iteration:
        iteration, began, rollout = Iteration(), time.monotonic(), self._rollout
        if len(worlds := np.union1d(self._idle, self._too_long(progress))):
            iteration.count(rollout.start(worlds).ended)
        self._idle = self._worlds[:0]
        outcomes: dict[str, list[Transitions]] = {}
        while iteration.steps < self._settings.rollout:
            deciding = sum(map(len, rollout.deciding.values()))
            if iteration.steps + deciding > most:
                break
            self._step(progress, outcomes, iteration)
            iteration.steps += deciding
            if not self._on_policy:
                self._update(progress, outcomes, iteration)
                if time.monotonic() - began > _ROUND_SECONDS:
                    break
        self._update(progress, outcomes, iteration)
        return iteration

    def evaluate(self, policy: Policy) -> Evaluation | None:
        spec, length = self._problem.spec, self._warmup.episode_length
        if not spec.cooperative and spec.agent_count not in (1, None):
            return None  # one agent's gain may be another's loss
        budget, repeats = _EVALUATED * self._settings.steps, self._settings.repeats
        count = int(max(budget / length, min(2.5 * budget / length, 24)))
        count = int(np.clip(count, 3, max(len(self._worlds) // 2, 8)))
        if count * length > 20 * budget:
            return None
        self._idle = self._worlds[: -(-count // repeats) * repeats]
        plan = Plan(int(episode_seeds(self._problem.seed, -1)[0]), range(count))
        most = count * (length if spec.horizon and spec.simultaneous else max(4 * length, 1000))
        return evaluate(self._rollout.simulator, policy, plan, self._idle, most)

    def state(self) -> State:
        prices = self._limits.multipliers.copy()
        return {**super().state(), **({_PRICES: prices} if len(prices) else {})}

    def close(self) -> None:
        self._held.close()

    def _begin(self, worlds: Array, _: Array) -> None:
        for each in self.roles.values():
            each.begin(worlds, self._rollout.episode[worlds])

    def _step(
        self, progress: float, outcomes: dict[str, list[Transitions]], tally: Iteration
    ) -> None:
        rollout, actions, memos = self._rollout, {}, {}
        for role, rows in rollout.deciding.items():
            actions[role], memo = self.roles[role].act(rows, progress)
            memos[role] = {**memo, "step": rollout.ledger.decisions[rows.world]}
        brought = rollout.advance(actions, memos)
        for role, transitions in brought.transitions.items():
            outcomes.setdefault(role, []).append(transitions)
        tally.count(brought.ended)

    def _update(
        self, progress: float, outcomes: dict[str, list[Transitions]], tally: Iteration
    ) -> None:
        for role, parts in outcomes.items():
            batch = joined(parts)
            self.seen[role].observe(batch.outcome.observation)
            batch = self._limits.charge(batch, progress) if len(self._limits.multipliers) else batch
            figures = self.roles[role].update(batch, progress)
            tally.log |= {f"{role}/{name}": value for name, value in figures.items()}
        outcomes.clear()

    def _too_long(self, progress: float) -> Array:
        """Episodes start short and grow, so that a plant which runs away does not set the scales.

        Each is cut at a length of its own, which also spreads the worlds over the episode.
        """
        if not self._settings.grow_episodes:
            return self._worlds[:0]
        rollout, agents = self._rollout, self._problem.spec.agent_count or 1
        rounds = progress * self._settings.steps / self._settings.rollout
        length = agents * _FIRST_LENGTH * 2 ** min(max(progress / _DOUBLING, rounds / 16), 40)
        lengths = length * (0.5 + uniform(rollout.seed[self._worlds], 1)[:, 0])
        return np.flatnonzero(rollout.ledger.decisions[self._worlds] >= lengths)
