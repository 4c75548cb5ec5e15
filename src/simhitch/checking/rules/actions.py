"""What actions do."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from simhitch.checking.drivers.base import CONTRACT, RAW
from simhitch.checking.experiments import forks
from simhitch.checking.experiments.search import greedy_episode
from simhitch.checking.findings import Finding
from simhitch.checking.inspection.locations import definition
from simhitch.checking.inspection.values import flat
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import EVERYONE, Episode, Intervention
from simhitch.checking.playing.harness import Divergence, Harness, divergence
from simhitch.checking.playing.policies import Entry
from simhitch.checking.rule import Rule

_MOST_AGENTS = 8
_MOST_ENTRIES = 32
_SEARCHES = 3
_INNER = (0.05, 0.95)
_RETYPED_EPISODES = 12
_RETYPED_STEPS = 40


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
    explained_by = ("action-type-sensitive",)
    tries = "played the same episodes with other actions"
    order = 2

    def experiment(self) -> Iterator[Finding]:
        episodes = self.harness.repeatable_episodes()
        if found := self._ignored(EVERYONE, episodes):
            yield found
            return
        agents = dict.fromkeys(agent for each in episodes[:2] for agent in each.mappers)
        if len(agents) > 1 and self.harness.api != CONTRACT:
            chosen = list(agents)[:: math.ceil(len(agents) / _MOST_AGENTS)]
            yield from filter(None, (self._ignored(agent, episodes) for agent in chosen))

    def _ignored(self, agent: Any, episodes: list[Episode]) -> Finding | None:
        effect = forks.effect(self.harness, episodes, forks.interventions(agent=agent))
        if not effect.is_nil:
            return None
        return self.finding(
            "action",
            f"changing {effect.changes:,} actions changed no observation, reward or ending",
            agent=None if agent is EVERYONE else agent,
            location=definition(self.harness.inner, "step")
            or definition(self.harness.inner, "advance"),
        )


class ActionPartIgnored(Rule):
    """One entry of the action affects nothing.

    The policy has lost an actuator, usually to a wrong index. Each entry is changed alone, in
    whole episodes, among them some that seek out high rewards. An entry that acts only in states
    that none of these reach looks the same, so `train` goes on.
    """

    kind = "action-part-ignored"
    bad = "force = [action[0], action[1], action[1]]"
    fix = "force = [action[0], action[1], action[2]]  # or take the entry out of the space"
    stops_training = False
    explained_by = ("action-ignored", "action-type-sensitive", "reward-never-seen")
    tries = "changed each entry of the action alone"
    order = 5

    def experiment(self) -> Iterator[Finding]:
        harness, episodes = self.harness, self.harness.repeatable_episodes()
        entries = _entries(harness)
        idle = self._idle(entries, episodes) if len(entries) > 1 else {}
        if not idle or len(idle) == len(entries):
            return
        searched = [greedy_episode(harness, seed) for seed in range(_SEARCHES)]
        searched += [each for each in episodes if each.timesteps[-1].terminated][:_SEARCHES]
        names = [
            entry.name
            for entry in idle
            if not forks.effect(harness, searched * 2, forks.interventions(entry=entry)).divergence
        ]
        if names:
            message = f"changing {' or '.join(names)} in {min(idle.values()):,} steps"
            message += " changed no observation, reward or ending"
            yield self.finding(names[0], message, episodes[0], episodes[0].steps)

    def _idle(self, entries: list[Entry], episodes: list[Episode]) -> dict[Entry, int]:
        effects = {
            e: forks.effect(self.harness, episodes, forks.interventions(entry=e)) for e in entries
        }
        return {entry: effect.changes for entry, effect in effects.items() if effect.is_nil}


class ActionTruncated(Rule):
    """Nearly all of a continuous action's range does the same thing.

    Small changes of the action then tell the learner nothing. The usual cause is `int()` before
    scaling. It is found when the inner nine tenths of the range all act as its middle does, and
    the ends do not.
    """

    kind = "action-truncated"
    severity = "warning"
    bad = "lots = int(action[0]) * 100"
    fix = "lots = round(action[0] * 100)  # scale first; or declare a Discrete action"
    tries = "put the middle of each continuous action's range in place of its inner values"
    order = 5

    def experiment(self) -> Iterator[Finding]:
        for entry in (each for each in _entries(self.harness) if each.is_continuous):
            # A cost of the action may follow it even so.
            found = self._only_at_ends(entry, forks.in_observations)
            if found := found or self._only_at_ends(entry, divergence):
                low, high = (entry.low + (entry.high - entry.low) * each for each in _INNER)
                message = f"every value of {entry.name} from {low:g} to {high:g} does the same"
                message += f"; only the ends of its range, {entry.low:g} to {entry.high:g}, differ"
                yield self.finding(entry.name, message, found.episode, found.step)

    def _only_at_ends(self, entry: Entry, differs: forks.Comparison) -> Divergence | None:
        effect = partial(forks.effect, self.harness, differs=differs)
        episodes = self.harness.repeatable_episodes()
        middle = Intervention(policies.MIDDLE, entry=entry)
        if not effect(episodes, [middle._replace(within=_INNER)]).is_nil:
            return None
        found = effect(episodes, [middle]).divergence
        # The entry may act only in rare states, so the inner values are tried in this one too.
        inner = [middle._replace(policy=policies.steady("inner", each)) for each in _INNER]
        return None if not found or effect([found.episode] * 2, inner).divergence else found


class ActionTypeSensitive(Rule):
    """Equal actions act differently as an `int` and as a NumPy integer.

    A test by hand sends the first, and Stable-Baselines3 and RLlib send the second.
    """

    kind = "action-type-sensitive"
    apis = RAW
    bad = "if isinstance(action, int):"
    fix = "action = int(action)  # first in step()"
    mending = "They send an `int`."
    stops_training = False
    tries = "played the same discrete actions as `int` and as NumPy integers"
    order = 5

    def experiment(self) -> Iterator[Finding]:
        episodes = self.harness.repeatable_episodes()[:_RETYPED_EPISODES]
        if all(each.is_continuous for each in _entries(self.harness)):
            return
        for episode in episodes:
            steps = min(episode.steps, _RETYPED_STEPS)
            found = self.harness.replay(episode, steps=steps, integer=int)
            if found and not found.failed and _is_more_than_rounding(episode, found.episode):
                action = episode.timesteps[found.step].action
                message = f"{found.what} differs when the action {action!r} is sent as an int"
                yield self.finding("step", message, episode, found.step)
                return


def _entries(harness: Harness) -> list[Entry]:
    """Those of every action space, or an even choice of them."""
    mappers = (each for episode in harness.opening for each in episode.mappers.values())
    entries = list(dict.fromkeys(entry for each in mappers for entry in each.entries))
    return entries[:: math.ceil(len(entries) / _MOST_ENTRIES) or 1]


def _is_more_than_rounding(usual: Episode, other: Episode) -> bool:
    """A NumPy integer makes float64 of a float32, where an `int` does not."""
    timesteps = usual.timesteps[other.steps], other.timesteps[-1]
    one, two = (flat([each.observations, each.rewards, each.over]) for each in timesteps)
    return one.shape != two.shape or not np.allclose(one, two, 1e-3, 1e-5, equal_nan=True)
