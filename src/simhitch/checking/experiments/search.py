"""Looks for high rewards, to reach states that simple policies do not."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from simhitch.checking.inspection.values import flat
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.survey import steady_policies
from simhitch.contract import Array

_HOLD = 2
_LONGEST = 80
_MOST_STEPS = 2000
_PATIENCE = 3
_DRAWS = 3


def greedy_episode(harness: Harness, seed: int) -> Episode:
    """Extends an episode with whichever of a few actions leads to the highest reward.

    An action is kept for as long as the reward rises.
    """
    rng, began = np.random.default_rng(seed), harness.steps
    best = harness.play(Plan(policies.ZERO, seed, 1))
    size = max((each.size or 1 for each in best.mappers.values()), default=1)
    steady = [policy.levels(rng, size, 0) for policy in steady_policies(harness)]
    script: list[Array] = []

    def extended(levels: Array) -> tuple[Episode, Array]:
        steps = [*script, *[levels] * _HOLD]
        return harness.play(Plan(policies.scripted("greedy", steps), seed, len(steps))), levels

    record, stale = -np.inf, 0
    while len(script) < _LONGEST and harness.steps - began < _MOST_STEPS and stale < _PATIENCE:
        tried = [extended(script[-1])] if script else []
        if not tried or _last_reward(tried[0][0]) <= _last_reward(best):
            wide = rng.random((_DRAWS, size))
            drawn = [*wide, *(1 - wide).round(), *(0.5 + (0.5 - wide) / 3)] if size > 1 else wide
            tried += map(extended, [*steady, *drawn])
        best, levels = max(tried, key=lambda each: _last_reward(each[0]))
        script += [levels] * _HOLD
        stale = 0 if _last_reward(best) > record else stale + 1
        record = max(record, _last_reward(best))
        if best.ended or best.steps < len(script):
            break
    return best


def novel_episodes(harness: Harness, seed: int) -> Iterator[Episode]:
    """From each observation that is new, tries each steady action. That solves a small puzzle."""
    rng, began = np.random.default_rng(seed), harness.steps
    mappers = harness.opening[0].mappers.values()
    size = max((each.size or 1 for each in mappers), default=1)
    steady = [policy.levels(rng, size, 0) for policy in steady_policies(harness)]
    scripts, seen = deque([levels] for levels in steady), set()
    while scripts and harness.steps - began < _MOST_STEPS:
        script = scripts.popleft()
        episode = harness.play(Plan(policies.scripted("searching", script), seed, len(script)))
        if episode.failure:
            continue
        yield episode
        if (key := flat(episode.timesteps[-1].observations).tobytes()) not in seen:
            seen.add(key)
            scripts.extend([*script, levels] for levels in steady if not episode.ended)


def _last_reward(episode: Episode) -> float:
    return -np.inf if episode.failure else episode.timesteps[-1].reward
