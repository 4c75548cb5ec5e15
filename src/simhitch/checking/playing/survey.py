"""The episodes that every rule watches: many seeds, under policies that reach different corners."""

from collections.abc import Iterator
from itertools import count, cycle
from typing import NamedTuple

from simhitch.checking.drivers.agents import AgentsDriver
from simhitch.checking.inspection.values import size
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.policies import RANDOM, Policy
from simhitch.contract import Choice


class _Extent(NamedTuple):
    longest_episode: int
    long_episode: int
    varied_steps: int
    varied_episodes: int
    starts: int


_FULL = _Extent(5000, 1200, 3000, 120, 100)
_BEFORE_TRAINING = _Extent(1200, 200, 500, 36, 40)  # training validates every value that it meets
_MOST_BYTES = 200_000_000
_MOST_ALTERNATIVES = 8
_MOST_FAILED_RESETS = 5

_VARIED = (
    RANDOM,
    policies.EXTREME,
    policies.SLOW,
    policies.CONSTANT,
    RANDOM,
    policies.CORNER,
    policies.ALTERNATING,
    policies.HIGHEST,
    policies.LOWEST,
)
# Short, because several experiments play it again. Seed 0 is what `if seed:` forgets.
_OPENING = (
    Plan(RANDOM, 0, 12),
    Plan(RANDOM, 1, 250),
    *(Plan(policy, seed, 20) for seed, policy in enumerate(_VARIED, 2)),
)


def opening(harness: Harness) -> Iterator[Episode]:
    return _played(harness, iter(_OPENING), harness.opening)


def survey(harness: Harness) -> Iterator[Episode]:
    return _played(harness, _plans(harness), [])


def steady_policies(harness: Harness) -> list[Policy]:
    """Each alternative of a small choice; otherwise the ends and the middle of the range."""
    fields = (
        [each.fields for each in harness.opening[0].mappers.values()] if harness.opening else []
    )
    match list(fields[0].values()) if fields else None:
        case [Choice(shape=()) as choice]:
            last = min(choice.counts[0], _MOST_ALTERNATIVES) - 1
            between = (policies.steady(f"constant #{n}", n / last) for n in range(1, last))
            return [policies.LOWEST, policies.HIGHEST, *between]
    return [policies.LOWEST, policies.HIGHEST, policies.MIDDLE, policies.ZERO]


def _plans(harness: Harness) -> Iterator[Plan]:
    extent = _BEFORE_TRAINING if harness.request.for_training else _FULL
    seeds = count(len(_OPENING))
    yield Plan(RANDOM, next(seeds), extent.longest_episode)
    for policy in steady_policies(harness):
        yield Plan(policy, next(seeds), extent.long_episode)
    harness.discard_main()  # the first reset of an instance need not be seeded either
    began = harness.steps
    for number, policy in zip(range(extent.varied_episodes), cycle(_VARIED)):
        if harness.steps - began < extent.varied_steps:
            yield Plan(policy, next(seeds), extent.long_episode, seeded=number % 4 > 0)
    for number in range(extent.starts):
        yield Plan(policies.EXTREME if number % 2 else RANDOM, next(seeds), 2)
    yield Plan(RANDOM, 2**31 - 1, 2)


def _played(harness: Harness, plans: Iterator[Plan], log: list[Episode]) -> Iterator[Episode]:
    held = failed_resets = 0
    for plan in plans:
        episode = harness.play(plan)
        if _change_conventions(harness, episode):
            episode = harness.play(plan)
        log.append(episode)
        harness.episodes.append(episode)
        yield episode
        held += sum(
            len(episode.timesteps) * size(timestep.observations)
            for timestep in episode.timesteps[:1]
        )
        failed_resets = 0 if episode.timesteps else failed_resets + 1
        if held > _MOST_BYTES or failed_resets == _MOST_FAILED_RESETS:
            return


def _change_conventions(harness: Harness, episode: Episode) -> bool:
    """After a failure that may be the caller's doing, learns another way to call."""
    conventions, driver = harness.factory.conventions, episode.driver
    if not episode.failure:
        return False
    if episode.failure.in_wrapper and driver.env is not driver.inner:
        conventions.bare = True
        return True
    split_actions = isinstance(driver, AgentsDriver) and "action" in driver.keyed
    if split_actions and episode.steps == 1 and len(harness.episodes) == 0:
        conventions.whole_actions = True
        return True
    return False
