"""The episodes that every rule watches: many seeds, under policies that reach different corners."""

from collections.abc import Iterator
from itertools import count, cycle

from simhitch.checking import policies
from simhitch.checking.drivers.agents import AgentsDriver
from simhitch.checking.episodes import Episode, Trial
from simhitch.checking.lab import Lab
from simhitch.checking.policies import RANDOM, Policy
from simhitch.checking.values import size
from simhitch.contract import Choice

_LONGEST = 5000
_LONG = 1200
_VARIED_STEPS = 3000
_VARIED_EPISODES = 120
_STARTS = 100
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
    Trial(RANDOM, 0, 12),
    Trial(RANDOM, 1, 250),
    *(Trial(policy, seed, 20) for seed, policy in enumerate(_VARIED, 2)),
)


def opening(lab: Lab) -> Iterator[Episode]:
    return _played(lab, iter(_OPENING), lab.opening)


def survey(lab: Lab) -> Iterator[Episode]:
    return _played(lab, _trials(lab), [])


def steady_policies(lab: Lab) -> list[Policy]:
    """Each alternative of a small choice; otherwise the ends and the middle of the range."""
    fields = [each.fields for each in lab.opening[0].controls.values()] if lab.opening else []
    match list(fields[0].values()) if fields else None:
        case [Choice(shape=()) as choice]:
            last = min(choice.counts[0], _MOST_ALTERNATIVES) - 1
            between = (policies.steady(f"constant #{n}", n / last) for n in range(1, last))
            return [policies.LOWEST, policies.HIGHEST, *between]
    return [policies.LOWEST, policies.HIGHEST, policies.MIDDLE, policies.ZERO]


def _trials(lab: Lab) -> Iterator[Trial]:
    seeds = count(len(_OPENING))
    yield Trial(RANDOM, next(seeds), _LONGEST)
    for policy in steady_policies(lab):
        yield Trial(policy, next(seeds), _LONG)
    lab.discard_main()  # the first reset of an instance need not be seeded either
    began = lab.steps
    for number, policy in zip(range(_VARIED_EPISODES), cycle(_VARIED)):
        if lab.steps - began < _VARIED_STEPS:
            yield Trial(policy, next(seeds), _LONG, seeded=number % 4 > 0)
    for number in range(_STARTS):
        yield Trial(policies.EXTREME if number % 2 else RANDOM, next(seeds), 2)
    yield Trial(RANDOM, 2**31 - 1, 2)


def _played(lab: Lab, trials: Iterator[Trial], log: list[Episode]) -> Iterator[Episode]:
    held = failed_resets = 0
    for trial in trials:
        episode = lab.play(trial)
        if _change_habits(lab, episode):
            episode = lab.play(trial)
        log.append(episode)
        lab.episodes.append(episode)
        yield episode
        held += sum(len(episode.turns) * size(turn.observations) for turn in episode.turns[:1])
        failed_resets = 0 if episode.turns else failed_resets + 1
        if held > _MOST_BYTES or failed_resets == _MOST_FAILED_RESETS:
            return


def _change_habits(lab: Lab, episode: Episode) -> bool:
    """After a failure that may be the caller's doing, learns another way to call."""
    habits, driver = lab.subject.habits, episode.driver
    if not episode.failure:
        return False
    if episode.failure.in_wrapper and driver.env is not driver.inner:
        habits.bare = True
        return True
    split_actions = isinstance(driver, AgentsDriver) and "action" in driver.keyed
    if split_actions and episode.steps == 1 and len(lab.episodes) == 0:
        habits.whole_actions = True
        return True
    return False
