"""Plays episodes again with other actions, to learn what the actions do."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from simhitch.checking import policies
from simhitch.checking.episodes import Detour, Episode
from simhitch.checking.lab import Divergence, Lab, divergence
from simhitch.checking.runs import Run
from simhitch.checking.values import difference

_POLICIES = (policies.HIGHEST, policies.LOWEST, policies.RANDOM, policies.EXTREME, policies.SLOW)
_MOST_EPISODES = 40
_ENOUGH_CHANGES = 1500
_FEWEST_CHANGES = 20


class Effect(NamedTuple):
    divergence: Divergence | None
    """The first difference that other actions made."""
    changes: int
    """How many steps had another action."""
    whole: int
    """How many episodes were compared to their end."""

    @property
    def is_nil(self) -> bool:
        return not self.divergence and self.changes >= _FEWEST_CHANGES


def detours(**how: Any) -> list[Detour]:
    return [Detour(policy, **how) for policy in _POLICIES]


def fork(lab: Lab, episode: Episode, detour: Detour, steps: int) -> Episode:
    return lab.play(episode.trial._replace(steps=min(steps, episode.steps), detour=detour))


def effect(
    lab: Lab,
    episodes: Sequence[Episode],
    detours: Sequence[Detour],
    differs: Callable[[Episode, Run], Divergence | None] = divergence,
) -> Effect:
    """Plays the episodes with the detours in turn, up to the first difference."""
    changes = whole = 0
    chosen = zip(episodes[:_MOST_EPISODES], cycle(detours))
    for number, (episode, detour) in enumerate(chosen):
        run = lab.begin(episode.trial._replace(steps=episode.steps, detour=detour))
        while not differs(episode, run) and lab.advance(run):
            pass
        if found := differs(episode, run):
            return Effect(found, changes, whole)
        pairs = zip(episode.turns, run.episode.turns, strict=False)
        changes += sum(difference(one.action, other.action) is not None for one, other in pairs)
        whole += run.episode.ended
        if changes >= _ENOUGH_CHANGES and number >= len(_POLICIES) + len(lab.opening):
            break
    return Effect(None, changes, whole)
