"""What actions do, and what rewards are made of."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from simhitch.checking import policies, probes
from simhitch.checking.drivers.base import AEC, CONTRACT
from simhitch.checking.episodes import EVERYONE, Detour, Episode
from simhitch.checking.findings import Finding
from simhitch.checking.lab import divergence
from simhitch.checking.rule import Rule
from simhitch.checking.runs import Run
from simhitch.checking.sites import attribute, definition
from simhitch.checking.values import difference, numbers
from simhitch.contract import Array

_DETOURS = (policies.HIGHEST, policies.LOWEST, policies.RANDOM, policies.EXTREME, policies.SLOW)
_MOST_AGENTS = 8
_MOST_EPISODES = 40
_ENOUGH_CHANGES = 1500
_FEWEST_CHANGES = 20
_FOLLOWED_STEPS = 40
_FEWEST_LATER_STEPS = 4


class ActionIgnored(Rule):
    """The action affects neither observations nor rewards.

    Training runs, its curves are flat, and nothing says why. A misspelt name is the usual cause.
    """

    kind = "action-ignored"
    bad = """
        self.schedule["setpoint"] = action[0]
        self.air += 0.3 * (self.schedule["set_point"] - self.air)
    """
    fix = """
        self.schedule["set_point"] = action[0]  # where the simulation reads it
        self.air += 0.3 * (self.schedule["set_point"] - self.air)
    """
    tries = "played the same episodes with other actions"
    order = 2

    def experiment(self) -> Iterator[Finding]:
        self.lab.require_repeatable()
        episodes = [each for each in self.lab.episodes if each.trial.seeded and each.steps]
        if found := self._ignored(EVERYONE, episodes):
            yield found
            return
        agents = dict.fromkeys(agent for each in episodes[:2] for agent in each.controls)
        if len(agents) > 1 and self.lab.api != CONTRACT:
            chosen = list(agents)[:: math.ceil(len(agents) / _MOST_AGENTS)]
            yield from filter(None, (self._ignored(agent, episodes) for agent in chosen))

    def _ignored(self, agent: Any, episodes: list[Episode]) -> Finding | None:
        changes = 0
        for number, episode in enumerate(episodes[:_MOST_EPISODES]):
            detour = Detour(_DETOURS[number % len(_DETOURS)], agent)
            run = self.lab.begin(episode.trial._replace(steps=episode.steps, detour=detour))
            while not divergence(episode, run):
                if not self.lab.advance(run):
                    break
            if divergence(episode, run):
                return None
            pairs = zip(episode.turns, run.episode.turns, strict=False)
            changes += sum(difference(one.action, other.action) is not None for one, other in pairs)
            if changes >= _ENOUGH_CHANGES and number >= len(_DETOURS):
                break
        if changes < _FEWEST_CHANGES:
            return None
        return self.finding(
            "action",
            f"changing {changes:,} actions changed no observation, reward or ending",
            agent=None if agent is EVERYONE else agent,
            site=definition(self.lab.inner, "step") or definition(self.lab.inner, "advance"),
        )


class RewardRepeated(Rule):
    """A reward includes rewards that have already been handed out.

    The learner sums rewards itself, so early ones count many times over. In an AEC environment the
    books are compared. Elsewhere it shows as a change to one step's earnings that stays in every
    later reward, although nothing that the agent observes has changed.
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
        if self.lab.api != AEC:
            return
        owed: dict[Any, float] = defaultdict(float)
        handed: dict[Any, float] = {}
        for turn in episode.turns:
            for agent in turn.recredited:
                message = "an entry of rewards is left from an earlier step, and is counted again"
                fix = "self._clear_rewards()  # in every step, before the new rewards are set"
                yield self.finding("rewards", message, episode, turn.step, agent=agent, fix=fix)
                return
            for agent, amount in turn.credited.items():
                owed[agent] += sum(numbers(amount))
            for agent, reward in turn.rewards.items():
                amount, earned = sum(numbers(reward)), owed.pop(agent, 0.0)
                if handed.get(agent) and math.isclose(amount - earned, handed[agent], rel_tol=1e-5):
                    yield self.finding(
                        "_cumulative_rewards",
                        f"last() gives {amount:g}, but {earned:g} was earned since the last turn",
                        episode,
                        turn.step,
                        agent=agent,
                        seen=f"{amount:g}",
                        declared=f"{earned:g}",
                        fix="self._cumulative_rewards[self.agent_selection] = 0  # first in step()",
                    )
                    return
                handed[agent] = amount

    def experiment(self) -> Iterator[Finding]:
        lab = self.lab
        usable = [e for e in lab.episodes if e.trial.seeded and e.steps > 2 * _FEWEST_LATER_STEPS]
        if lab.api == AEC or not usable:
            return
        lab.require_repeatable()
        episode = max(usable, key=lambda each: np.count_nonzero(np.diff(_earnings(each))))
        if len(set(_earnings(episode))) < 3:
            return
        total = None if lab.subject.outside else self._total(episode)
        if total or self._outlives_its_cause(episode):
            yield self.finding(
                "reward",
                f"the reward is a running total{f' ({total})' if total else ''}: what one step"
                " earns stays in every later reward",
                episode,
                2,
                site=attribute(lab.inner, total) if total else None,
            )

    def _total(self, episode: Episode) -> str | None:
        """An unobserved number inside that the rewards follow, and that keeps a change."""
        trial = episode.trial._replace(steps=min(episode.steps, _FOLLOWED_STEPS))
        with self.lab.fresh() as instance:
            usual, history = probes.followed(self.lab, trial, instance)
            series = [_earnings(usual, agent) for agent in (EVERYONE, *list(usual.spaces)[:4])]
            for path, values in history.items():
                if any(_follows(each, values[1:]) for each in series):
                    amount = values[-1] - values[0] or 1
                    changed = probes.meddled(self.lab, trial, instance, 1, path, amount)
                    if _stays(usual, changed, 2):
                        return path
        return None

    def _outlives_its_cause(self, episode: Episode) -> bool:
        """Whether, three times over, one other action shifts all later rewards alike."""
        steps, shifts = min(episode.steps, _FOLLOWED_STEPS), 0
        for step in range(1, min(steps - _FEWEST_LATER_STEPS, 9)):
            detour = Detour(_DETOURS[step % 2], step=step)
            run = self.lab.begin(episode.trial._replace(steps=steps, detour=detour))
            while self.lab.advance(run) and not _has_strayed(episode, run, step):
                pass
            shifts += _stays(episode, run.episode, step + 1)
        return shifts >= 3


def _earnings(episode: Episode, agent: Any = EVERYONE) -> Array:
    """The reward at each of the first steps, from step 1 on."""
    turns = episode.turns[1 : _FOLLOWED_STEPS + 1]
    rewards = (turn.rewards if agent is EVERYONE else turn.rewards.get(agent) for turn in turns)
    return np.array([sum(numbers(each)) for each in rewards])


def _follows(rewards: Array, values: list[Any]) -> bool:
    if len(rewards) != len(values) or len(set(values)) < 3 or len(set(rewards)) < 3:
        return False
    return bool(abs(np.corrcoef(rewards, np.array(values, float))[0, 1]) > 1 - 1e-9)


def _has_strayed(usual: Episode, run: Run, step: int) -> bool:
    now = run.episode.steps
    is_compared = step < now < len(usual.turns)
    return (
        is_compared and difference(usual.turns[now].observations, run.last.observations) is not None
    )


def _stays(usual: Episode, changed: Episode, first: int) -> bool:
    """Whether from step `first` on the observations are the same, and the rewards are shifted."""
    count = min(len(usual.turns), len(changed.turns), _FOLLOWED_STEPS + 1)
    pairs = list(zip(usual.turns[first:count], changed.turns[first:count], strict=True))
    if len(pairs) < _FEWEST_LATER_STEPS:
        return False
    if any(difference(one.observations, other.observations) is not None for one, other in pairs):
        return False
    later = slice(first - 1, count - 1)
    shift = _earnings(changed)[later] - _earnings(usual)[later]
    return bool(abs(shift[0]) > 1e-9 and np.allclose(shift, shift[0], rtol=1e-3, atol=0))
