"""Plays episodes again with other actions, to learn what the actions do."""

from collections.abc import Callable, Sequence
from itertools import cycle
from operator import attrgetter
from typing import Any, NamedTuple

from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.inspection.values import difference
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import EVERYONE, Episode, Intervention
from simhitch.checking.playing.harness import Divergence, Harness, divergence
from simhitch.checking.playing.rollout import Rollout

Comparison = Callable[[Episode, Rollout], Divergence | None]

LASTING = 3
FOLLOWED_STEPS = 30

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


def interventions(**how: Any) -> list[Intervention]:
    return [Intervention(policy, **how) for policy in _POLICIES]


def fork(harness: Harness, episode: Episode, intervention: Intervention, steps: int) -> Episode:
    return harness.play(
        episode.plan._replace(steps=min(steps, episode.steps), intervention=intervention)
    )


def effect(
    harness: Harness,
    episodes: Sequence[Episode],
    interventions: Sequence[Intervention],
    differs: Comparison = divergence,
) -> Effect:
    """Plays the episodes with the interventions in turn, up to the first difference."""
    changes = whole = 0
    chosen = zip(episodes[:_MOST_EPISODES], cycle(interventions))
    for number, (episode, intervention) in enumerate(chosen):
        run = harness.begin(episode.plan._replace(steps=episode.steps, intervention=intervention))
        while not differs(episode, run) and harness.advance(run):
            pass
        if found := differs(episode, run):
            return Effect(found, changes, whole)
        pairs = zip(episode.timesteps, run.episode.timesteps, strict=False)
        changes += sum(difference(one.action, other.action) is not None for one, other in pairs)
        whole += run.episode.ended
        if changes >= _ENOUGH_CHANGES and number >= len(_POLICIES) + len(harness.opening):
            break
    return Effect(None, changes, whole)


def in_return(usual: Episode, run: Rollout) -> Divergence | None:
    """As `divergence`, but blind to observations."""
    return _in_parts(usual, run, attrgetter("rewards", "terminated", "over"))


def in_observations(usual: Episode, run: Rollout) -> Divergence | None:
    """As `divergence`, but blind to rewards."""
    return _in_parts(usual, run, attrgetter("observations", "terminated", "over"))


def _in_parts(usual: Episode, run: Rollout, parts: Callable[[Timestep], Any]) -> Divergence | None:
    found = divergence(usual, run)
    if not found or found.failed:
        return found
    is_same = difference(parts(usual.timesteps[found.step]), parts(run.last)) is None
    return None if is_same else found


def lasting_effect(
    harness: Harness,
    episodes: list[Episode],
    actor: Any = EVERYONE,
    agent: Any = EVERYONE,
    part: str = "rewards",
    steps: int = FOLLOWED_STEPS,
) -> tuple[Episode, int] | None:
    """Where one other action of the actor still shows in an agent's values, some turns later."""
    for episode, intervention in zip(episodes, interventions(agent=actor) * 2, strict=False):
        due = (t for t in episode.timesteps if t.acting and actor in (EVERYONE, *t.acting))
        turns = [timestep.step + 1 for timestep in due]
        if len(turns) > LASTING:
            forked = fork(harness, episode, intervention._replace(steps=turns[:1]), steps)
            for step in differing_steps(episode, forked, agent, part):
                if step >= turns[LASTING]:
                    return episode, step
    return None


def differing_steps(one: Episode, other: Episode, agent: Any, part: str) -> list[int]:
    """The steps at which an agent's "observations" or "rewards" differ."""

    def values(timestep: Timestep) -> Any:
        by_agent = getattr(timestep, part)
        return by_agent if agent is EVERYONE else by_agent.get(agent)

    pairs = zip(one.timesteps, other.timesteps, strict=False)
    return [a.step for a, b in pairs if difference(values(a), values(b)) is not None]
