"""Random play before learning, which shows how large the numbers are and when rewards come."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simhitch.contract import (
    DECIDING,
    TERMINATED,
    Controller,
    Rows,
    Simulator,
    Spec,
    Values,
    take,
)
from simhitch.encoding.codec import ActionCodec, Scaling
from simhitch.policy.memory import AgentStates
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import EVERY_EPISODE, Ended, Plan, play
from simhitch.training.action_ranges import action_ranges, useful_part
from simhitch.training.advantages import Trajectories, joined

_WORLDS = 16
_HOLDS = np.array([0.0, 0.9, 0.7, 0.97])  # by world: the chance that an action is kept for a step
_SPARSE = 50  # decisions between rewards
WHOLE = Scaling(np.zeros(1), np.ones(1))


@dataclass(frozen=True)
class Warmup:
    spec: Spec
    experience: Mapping[str, Transitions]
    """For each role that decided, as `play` remembers it."""
    ended: list[Ended]
    ranges: Mapping[str, Scaling]
    """For each role, the middle and half the range of each of its action codec's numbers."""
    useful: Scaling | None = None
    """The part of the only role's range that was played in, where the whole is -1 to 1."""

    @property
    def steps(self) -> int:
        return sum(len(each.outcome) for each in self.experience.values())

    def share(self, role: str) -> float:
        """Of all decisions."""
        return len(self.experience[role].outcome) / self.steps if role in self.experience else 0

    def observations(self, role: str, first: float = np.inf) -> Values:
        """What the role's agents saw at their `first` decisions."""
        memo = take(self.experience[role].memo, self._trajectories[role].steps() < first)
        return {name: memo[f"observation.{name}"] for name in self.spec.roles[role].columns}

    @cached_property
    def episode_length(self) -> int:
        """In decisions of all agents: the horizon's, or else the mean of random play."""
        spec = self.spec
        if spec.horizon and spec.simultaneous and spec.agent_count:
            return spec.horizon * spec.agent_count
        lengths = [length for each in self.ended for length in each.decisions[~each.lost]]
        return max(int(np.mean(lengths) if lengths else self.steps / _WORLDS), 1)

    @cached_property
    def lifetime(self) -> float | None:
        """How many decisions an agent makes. None if that depends on what it does."""
        lives = []
        for role, each in self.experience.items():
            lives += (
                self._trajectories[role].steps()[each.outcome.status != DECIDING] + 1
            ).tolist()
        if not lives:
            return self.episode_length / (self.spec.agent_count or 1)
        ends_itself = any((e.outcome.status == TERMINATED).any() for e in self.experience.values())
        return None if ends_itself and min(lives) < max(lives) else float(np.mean(lives))

    @cached_property
    def reward_interval(self) -> float:
        """Decisions between the rewards that matter: n if one in n is all there is, and about 1 if
        they come all the time. Where all rewards are the same, an ending counts as one.
        """
        sizes, jumps, endings = np.zeros(0), np.zeros(0), 0
        for role, each in self.experience.items():
            size = np.abs(each.outcome.reward - np.median(each.outcome.reward))
            following = self._trajectories[role].following(size)
            # A cost that runs away is large at few steps too, but it grows by degrees.
            jumps = np.append(jumps, np.where(following > 10 * size, following, 0))
            sizes = np.append(sizes, size)
            endings += int((each.outcome.status == TERMINATED).sum())
        if not sizes.any():
            return min(self.steps / max(endings, 1), self.episode_length)
        return min(float(np.mean(jumps**2) / np.mean(sizes) ** 2), self.episode_length)

    @property
    def is_sparse(self) -> bool:
        return self.reward_interval > _SPARSE

    @cached_property
    def _trajectories(self) -> dict[str, Trajectories]:
        return {role: Trajectories.of(each) for role, each in self.experience.items()}


def warm_up(simulator: Simulator, seed: int, least: int, most: int, search: int = 0) -> Warmup:
    """At least `least` decisions; and up to `most`, for each world to end an episode.

    If `search` further ones find that little of the actions' range is of use, it plays there.
    """
    ranges = action_ranges(simulator, seed)
    whole = _play(simulator, seed, least, most, ranges)
    # A reward that comes seldom may need all of the range, whatever that costs at first.
    if whole.is_sparse or not (useful := useful_part(simulator, ranges, seed, search)):
        return whole
    return _play(simulator, seed, least, most, ranges, useful)


def _play(
    simulator: Simulator,
    seed: int,
    least: int,
    most: int,
    ranges: Mapping[str, Scaling],
    useful: Scaling | None = None,
) -> Warmup:
    worlds = np.arange(min(simulator.worlds, _WORLDS))
    controller = _HeldRandom(simulator.spec, ranges, useful or WHOLE, seed)
    seen: dict[str, list[Transitions]] = {}
    ended: list[Ended] = []
    steps, unfinished = 0, set(worlds.tolist())
    plan = Plan(seed, EVERY_EPISODE)
    for progress in play(simulator, controller, plan, remember=True, worlds=worlds):
        for role, transitions in progress.transitions.items():
            seen.setdefault(role, []).append(transitions)
            steps += len(transitions.outcome)
        for each in progress.ended:
            ended.append(each)
            unfinished.difference_update(each.episode.tolist())
        if steps >= (most if unfinished else least):
            break
    experience = {role: joined(parts) for role, parts in seen.items()}
    return Warmup(simulator.spec, experience, ended, ranges, useful)


class _HeldRandom(Controller):
    """Random actions, kept for longer in some worlds than in others, so that slow plants move."""

    def __init__(self, spec: Spec, ranges: Mapping[str, Scaling], part: Scaling, seed: int) -> None:
        self._ranges, self._part, self._rng = ranges, part, np.random.default_rng(seed)
        self._codecs = {name: ActionCodec(each.action) for name, each in spec.roles.items()}
        self._held = {name: AgentStates(codec.width) for name, codec in self._codecs.items()}

    def act(self, role: str, rows: Rows) -> Values:
        held = self._held[role][rows]
        keeps = (self._rng.random(len(rows)) < _HOLDS[rows.world % len(_HOLDS)]) & held.any(axis=1)
        held = np.where(keeps[:, None], held, self._rng.uniform(-1, 1, held.shape))
        self._held[role][rows] = held
        scores = self._ranges[role].physical(self._part.physical(held).clip(-1, 1))
        return self._codecs[role].from_scores(scores, rows.allowed)
