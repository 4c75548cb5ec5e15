"""What rewards are made of, and whether they tell a learner anything."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, cycle, pairwise
from typing import Any, NamedTuple

import numpy as np

from simhitch.checking.analysis import trajectories
from simhitch.checking.analysis.terms import imbalance
from simhitch.checking.drivers.base import AEC, GYMNASIUM, PARALLEL
from simhitch.checking.experiments import forks, perturbations
from simhitch.checking.experiments.search import novel_episodes
from simhitch.checking.findings import Finding
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import class_location
from simhitch.checking.inspection.values import difference, entries, numbers
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import (
    EVERYONE,
    Episode,
    Intervention,
    Plan,
    trajectories_of,
)
from simhitch.checking.rule import Rule
from simhitch.contract import Array

_FOLLOWED_STEPS = 40
_FEWEST_LATER_STEPS = 4
_FOLLOWED_EPISODES = 4
_EARNINGS = re.compile(r"rew|return|score|profit|cost|gain|earn|revenue|penalt|pnl|\btotal$", re.I)
_FEWEST_WHOLE_EPISODES = 4
_EXPLORED_STEPS = 12_000
_EXPLORERS = (
    policies.RANDOM,
    *(policies.Policy("slowly changing extreme", policies.EXTREME.levels, n) for n in (4, 20, 40)),
)
_WRAPPED_PLANS = [Plan(policies.RANDOM, seed, 100) for seed in range(30)]
_FEWEST_LOSSES = 3


class RewardRepeated(Rule):
    """A reward includes rewards that have already been handed out.

    The learner sums rewards itself, so early ones count many times over. In an AEC environment the
    totals are compared. Elsewhere the reward follows an unobserved variable that keeps whatever is
    added to it. The level of a tank does that too, so it is an error only if the variable is named
    as earnings are, and a warning if it starts at 0 and is the reward itself. Where no such
    variable can be seen, rewards that behave so give a note.
    """

    kind = "reward-repeated"
    bad = """
        self.total += gain
        return observation, self.total, terminated, truncated, {}
    """
    fix = """
        self.total += gain
        return observation, gain, terminated, truncated, {}
    """
    tries = "changed one step's earnings, and followed the later rewards"
    order = 2

    def watch(self, episode: Episode) -> Iterator[Finding]:
        if self.harness.api != AEC:
            return
        owed: dict[Any, float] = defaultdict(float)
        handed: dict[Any, float] = {}
        for timestep in episode.timesteps:
            for agent in timestep.recredited:
                message = "an entry of rewards is left from an earlier step, and is counted again"
                fix = "self._clear_rewards()  # in every step, before the new rewards are set"
                yield self.finding("rewards", message, episode, timestep.step, agent=agent, fix=fix)
                return
            for agent, amount in timestep.credited.items():
                owed[agent] += sum(numbers(amount))
            for agent, reward in timestep.rewards.items():
                amount, earned = sum(numbers(reward)), owed.pop(agent, 0.0)
                if handed.get(agent) and math.isclose(amount - earned, handed[agent], rel_tol=1e-5):
                    yield self.finding(
                        "_cumulative_rewards",
                        f"last() gives {amount:g}, but {earned:g} was earned since the last turn",
                        episode,
                        timestep.step,
                        agent=agent,
                        seen=f"{amount:g}",
                        declared=f"{earned:g}",
                        fix="self._cumulative_rewards[self.agent_selection] = 0  # first in step()",
                    )
                    return
                handed[agent] = amount

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        if harness.api == AEC:
            return
        usable = [e for e in harness.repeatable_episodes() if e.steps > 2 * _FEWEST_LATER_STEPS]
        usable.sort(key=lambda each: -np.count_nonzero(np.diff(_earnings(each))))
        if not usable or len(set(_earnings(usable[0]))) < 3:
            return
        kept = {} if harness.inner is None else self._kept_variables(usable[0])
        for path, is_reward in kept.items():
            is_named = bool(_EARNINGS.search(path.rpartition(".")[2]))
            if is_named or (is_reward and self._keeps_every_gain(usable)):
                yield self._found(usable[0], f"is a running total ({path})", path, is_named)
                return
        if not kept and self._keeps_every_gain(usable):
            yield self._found(usable[0], "may be a running total")

    def _found(
        self, episode: Episode, claim: str, path: str = "", is_sure: bool = False
    ) -> Finding:
        return self.finding(
            "reward",
            f"the reward {claim}: what one step earns stays in every later reward",
            episode,
            2,
            location=self.harness.assignment(path),
            severity="error" if is_sure else "warning" if path else "note",
        )

    def _kept_variables(self, episode: Episode) -> dict[str, bool]:
        """Unobserved numbers that the rewards follow and that keep a change; and for each, whether
        it is the reward itself, from 0.
        """
        kept, plan = {}, episode.plan._replace(steps=min(episode.steps, _FOLLOWED_STEPS))
        with self.harness.fresh() as instance:
            usual, history = perturbations.followed(self.harness, plan, instance)
            series = [_earnings(usual, agent) for agent in (EVERYONE, *list(usual.spaces)[:4])]
            for path, (first, *values) in history.items():
                if followers := [each for each in series if _follows(each, values)]:
                    amount = values[-1] - first or 1
                    changed = perturbations.perturbed(self.harness, plan, instance, 1, path, amount)
                    if _kept_shift(usual, changed, 2):
                        kept[path] = first == 0 and np.allclose(followers[0], values)
        return kept

    def _keeps_every_gain(self, episodes: list[Episode]) -> bool:
        """Whether what another action earns at once is just what it adds to all later rewards,
        and rewards start from nothing.
        """
        shifts = 0
        for episode in episodes[:_FOLLOWED_EPISODES]:
            usual = _earnings(episode)
            if abs(usual[0]) > 2 * abs(np.diff(usual)).max():
                return False
            for step, policy in zip(range(1, 5), cycle((policies.HIGHEST, policies.LOWEST))):
                forked = forks.fork(
                    self.harness, episode, Intervention(policy, steps=[step]), _FOLLOWED_STEPS
                )
                steps = min(len(usual), len(forked.timesteps) - 1)
                shift = (_earnings(forked)[:steps] - usual[:steps])[step - 1 :]
                if shift.any() and not _kept_shift(episode, forked, step):
                    return False
                shifts += bool(shift.any())
        return shifts >= 3


class RewardIgnoresAction(Rule):
    """Actions move the observation, but never the return.

    All policies are then equally good. A value that is computed in `reset` and never again is the
    usual cause. It is found when very different policies earn just the same at every step of whole
    episodes, although the rewards vary with the seed. If they vary only with the step, they may
    be a schedule of costs beside a prize that was never reached, and this is a warning.
    """

    kind = "reward-ignores-action"
    bad = "return observation, -self.distance, ...  # measured in reset()"
    fix = "self.distance = np.linalg.norm(self.position - self.goal)  # in step(), after the move"
    explained_by = ("action-ignored", "action-type-sensitive")
    tries = "compared the rewards of very different policies on the same seeds"
    order = 5

    def experiment(self) -> Iterator[Finding]:
        episodes = sorted(self.harness.repeatable_episodes(), key=lambda each: not each.ended)
        paid = {(t.step, t.reward) for each in episodes for t in each.timesteps[1:]}
        values = {timestep.reward for each in episodes for timestep in each.timesteps[1:-1]}
        is_drawn = len(paid) > len(dict(paid))
        if len(values) < 2 and not is_drawn:
            return
        effect = forks.effect(self.harness, episodes, forks.interventions(), forks.in_return)
        if effect.is_nil and effect.whole >= _FEWEST_WHOLE_EPISODES:
            message = f"changing {effect.changes:,} actions changed no reward and no ending,"
            low, *_, high = sorted(reward for _, reward in paid)
            message += f" although rewards range from {low:.3g} to {high:.3g}"
            severity = "error" if is_drawn else "warning"
            yield self.finding("reward", message, episodes[0], episodes[0].steps, severity=severity)


class RewardNeverSeen(Rule):
    """Exploration only ever meets one reward, and no ending but the time limit.

    A learner explores no better at first, so it has nothing to learn from. If that reward is not 0,
    it may be the cost of time in a race that is meant to be hard, and this is a note. A puzzle that
    a short systematic search solves is passed.
    """

    kind = "reward-never-seen"
    severity = "warning"
    bad = "reward = float(distance < 0.05)"
    fix = """
        reward = float(distance < 0.05) + (distance_before - distance)  # pay for progress
        # or start some episodes near the goal
    """
    explained_by = ("action-ignored", "action-type-sensitive", "reward-dropped")
    tries = "explored for a second reward, or an early ending"
    order = 7

    def experiment(self) -> Iterator[Finding]:
        harness, episodes = self.harness, list(self.harness.episodes)
        if not self._is_flat(episodes):
            return
        if any(len(_reward_values([episodes[0], e])) > 1 for e in novel_episodes(harness, 0)):
            return
        longest = max(each.steps for each in episodes)
        for seed, policy in zip(count(3000), cycle(_EXPLORERS)):
            steps = sum(each.steps for each in episodes)
            if steps >= _EXPLORED_STEPS:
                break
            episodes.append(harness.play(Plan(policy, seed, longest)))
            if not episodes[-1].steps or len(_reward_values([episodes[0], episodes[-1]])) > 1:
                return
        if self._is_flat(episodes):
            (reward,) = _reward_values(episodes)
            message = (
                f"every reward was {reward:g} in {steps:,} steps of {len(episodes):,} episodes,"
            )
            message += " and none ended early"
            severity = "note" if reward else "warning"
            yield self.finding("reward", message, episodes[1], episodes[1].steps, severity=severity)

    def _is_flat(self, episodes: list[Episode]) -> bool:
        if len(_reward_values(episodes)) != 1 or any(each.failure for each in episodes):
            return False
        played = [each for _, each in trajectories_of(episodes)]
        return bool(played) and trajectories.only_reward(played) is not None


class RewardTermSwamps(Rule):
    """One term of the reward is so much larger than another that the other never matters.

    Terms in different units that get equal weights are the usual cause. It is found where entries
    of `info` add up to the reward, and one varies a hundred times as much as another.
    """

    kind = "reward-term-swamps"
    severity = "note"
    apis = (GYMNASIUM,)
    bad = "reward = -0.5 * delay - 0.5 * energy  # about 0.2 s and 0.0002 J"
    fix = "reward = -0.5 * delay / 0.2 - 0.5 * energy / 0.0002  # each by its usual size"
    informs_training = True
    tries = "fitted the reward to the numbers in info"
    order = 8

    def experiment(self) -> Iterator[Finding]:
        episodes = [each for each in self.harness.opening if each.steps and not each.failure]
        steps = [
            (n, timestep) for n, each in enumerate(episodes) for timestep in each.timesteps[1:]
        ]
        infos = [timestep.parts.get("info") for _, timestep in steps]
        if not infos or not all(isinstance(each, Mapping) for each in infos):
            return
        rows = [{path: a for path, a in entries(each, "info") if not a.ndim} for each in infos]
        shared = [path for path in rows[0] if all(path in row for row in rows)]
        candidates = {path: np.array([row[path] for row in rows], float) for path in shared}
        rewards, groups = np.array([(timestep.reward, n) for n, timestep in steps]).T
        if found := imbalance(candidates, rewards, groups):
            yield self.finding(found.smallest, str(found), episodes[0], 1)


class _Repeat(NamedTuple):
    """One step of a wrapper, in which what it wraps took several."""

    episode: Episode
    step: int
    outer: float
    inner: list[float]

    @property
    def is_loss(self) -> bool:
        return not np.isclose(self.outer, [sum(self.inner), np.mean(self.inner)]).any()


class RewardDropped(Rule):
    """A wrapper loses rewards that the environment inside it paid.

    A wrapper that repeats an action must add up the rewards. It is found by recording what each
    layer's `step` returns.
    """

    kind = "reward-dropped"
    severity = "warning"
    apis = (GYMNASIUM, PARALLEL)
    bad = """
        for _ in range(4):
            observation, total, terminated, truncated, info = self.env.step(action)
    """
    fix = """
        for _ in range(4):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward
    """
    tries = "compared each wrapper's rewards with those paid inside it"
    order = 5

    def experiment(self) -> Iterator[Finding]:
        if not state.wrappers(self.harness.main.env):
            return
        repeats: dict[type, list[_Repeat]] = defaultdict(list)
        for plan in _WRAPPED_PLANS:
            for wrapper, repeat in self._repeats(plan):
                repeats[type(wrapper)].append(repeat)
            suspects = {cls: each for cls, each in repeats.items() if _passes_some_on(each)}
            if not suspects:
                return
            for cls, each in suspects.items():
                if len(lost := [one for one in each if one.is_loss]) >= _FEWEST_LOSSES:
                    yield self._found(cls, max(lost, key=lambda one: np.ptp(one.inner)))
                    return

    def _repeats(self, plan: Plan) -> Iterator[tuple[Any, _Repeat]]:
        instance = self.harness.main
        run, layers = self.harness.begin(plan, instance), state.layers(instance.env)
        with _rewards_recorded(layers) as paid:
            while self.harness.advance(run):
                for layer, (outer, inner) in zip(layers, pairwise(paid), strict=False):
                    if len(outer) == 1 and len(inner) > 1:
                        yield layer, _Repeat(run.episode, run.episode.steps, outer[0], inner.copy())
                for each in paid:
                    each.clear()

    def _found(self, wrapper: type, loss: _Repeat) -> Finding:
        name, inner = wrapper.__name__, ", ".join(f"{each:.3g}" for each in loss.inner)
        message = f"{name} returns {loss.outer:.3g} for a step in which what it wraps paid {inner}"
        return self.finding(
            name, message, loss.episode, loss.step, location=class_location(wrapper)
        )


def _passes_some_on(repeats: list[_Repeat]) -> bool:
    """Whether the wrapper always returns the first reward, or the last, or a sum that may lack the
    last. Any other reward is taken to be its own design.
    """
    return any(
        all(each.outer == each.inner[index] for each in repeats) for index in (0, -1)
    ) or all(np.isclose(each.outer, np.cumsum(each.inner)[-2:]).any() for each in repeats)


@contextmanager
def _rewards_recorded(layers: list[Any]) -> Iterator[list[list[float]]]:
    """For each layer, a list to which its `step` adds the reward."""
    paid: list[list[float]] = [[] for _ in layers]

    def recording(step: Any, rewards: list[float]) -> Any:
        def recorded(*arguments: Any, **keywords: Any) -> Any:
            result = step(*arguments, **keywords)
            rewards.append(sum(numbers(result[1])))
            return result

        return recorded

    plain = [each for each in zip(layers, paid, strict=True) if "step" not in vars(each[0])]
    for layer, rewards in plain:
        vars(layer)["step"] = recording(layer.step, rewards)
    try:
        yield paid
    finally:
        for layer, _ in plain:
            del vars(layer)["step"]


def _reward_values(episodes: list[Episode]) -> set[float]:
    timesteps = (timestep for episode in episodes for timestep in episode.timesteps[1:])
    return {value for timestep in timesteps for value in numbers(timestep.rewards)}


def _earnings(episode: Episode, agent: Any = EVERYONE) -> Array:
    """The reward at each of the first steps, from step 1 on."""
    timesteps = episode.timesteps[1 : _FOLLOWED_STEPS + 1]
    rewards = (
        timestep.rewards if agent is EVERYONE else timestep.rewards.get(agent)
        for timestep in timesteps
    )
    return np.array([sum(numbers(each)) for each in rewards])


def _follows(rewards: Array, values: list[Any]) -> bool:
    if len(rewards) != len(values) or len(set(values)) < 3 or len(set(rewards)) < 3:
        return False
    return bool(abs(np.corrcoef(rewards, np.array(values, float))[0, 1]) > 1 - 1e-9)


def _kept_shift(usual: Episode, changed: Episode, first: int) -> bool:
    """Whether from step `first` on the observations are the same, and the rewards are shifted."""
    count = min(len(usual.timesteps), len(changed.timesteps), _FOLLOWED_STEPS + 1)
    pairs = list(zip(usual.timesteps[first:count], changed.timesteps[first:count], strict=True))
    if len(pairs) < _FEWEST_LATER_STEPS:
        return False
    if any(difference(one.observations, other.observations) is not None for one, other in pairs):
        return False
    later = slice(first - 1, count - 1)
    shift = _earnings(changed)[later] - _earnings(usual)[later]
    return bool(abs(shift[0]) > 1e-9 and np.allclose(shift, shift[0], rtol=1e-3, atol=0))
