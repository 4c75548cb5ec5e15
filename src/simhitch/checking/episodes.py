"""The record of an episode, in one form for every API. Rules read nothing else of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from simhitch.checking.leaves import Leaves
from simhitch.checking.policies import Controls, Policy
from simhitch.checking.sites import Site
from simhitch.checking.values import difference

if TYPE_CHECKING:
    from simhitch.checking.drivers.base import Driver

EVERYONE = object()


class Detour(NamedTuple):
    """Another policy takes over: for one agent or everyone, at one step or at all of them."""

    policy: Policy
    agent: Any = EVERYONE
    step: int | None = None


class Trial(NamedTuple):
    """How to play an episode."""

    policy: Policy
    seed: int
    steps: int
    seeded: bool = True
    """Whether `reset` is given the seed. Either way, it fixes the policy's choices."""
    pinned: bool = True
    """Whether the seed also fixes the generators that the environment itself may not seed."""
    stirred: str | None = None
    """The one of those generators, or "*" for all, that is fixed to something else."""
    detour: Detour | None = None


@dataclass(slots=True)
class Turn:
    """One call of `reset` or `step`. A lone agent's id is None."""

    parts: dict[str, Any] = field(default_factory=dict)
    """Copies of obs, reward, terminated, truncated and info, as far as they were returned."""
    handed: Any = None
    """The very object that was returned as the observation."""
    misshapen: str | None = None
    """What was returned, if it has not the form that the API asks for."""
    adaptable: bool = True
    """Whether that form is old gym's."""
    observations: dict[Any, Any] = field(default_factory=dict)
    rewards: dict[Any, Any] = field(default_factory=dict)
    terminated: list[Any] = field(default_factory=list)
    truncated: list[Any] = field(default_factory=list)
    acting: dict[Any, Any] = field(default_factory=dict)
    """The agents that act next, each with its mask or None."""
    over: bool = False
    cut_off: bool = False
    """Whether old gym's `done` came with a private sign of a time limit."""
    listed: list[Any] = field(default_factory=list)
    """The environment's `agents` after the call."""
    credited: dict[Any, Any] = field(default_factory=dict)
    """An AEC environment's `rewards` after the call."""
    recredited: list[Any] = field(default_factory=list)
    """Agents whose entry there was left from an earlier step, and was counted again."""
    step: int = 0
    action: Any = None
    """A copy of what `step` was given; `given` is the very object."""
    given: Any = None
    mask_faults: dict[Any, str] = field(default_factory=dict)
    reset_at: Site | None = None
    """Where `step` called `reset`."""
    warned_at: Site | None = None
    """Where NumPy first warned of an invalid operation."""


class Failure(NamedTuple):
    """A call that did not return."""

    method: str
    cause: str
    hung: bool = False
    site: Site | None = None
    in_wrapper: bool = False
    """Whether one of Gymnasium's own wrappers raised."""


@dataclass
class Episode:
    trial: Trial
    driver: "Driver"
    used: bool
    """Whether the instance had played before."""
    turns: list[Turn] = field(default_factory=list)
    steps: int = 0
    spaces: dict[Any, Any] = field(default_factory=dict)
    """Each agent's observation space, as it was when the agent appeared."""
    controls: dict[Any, Controls] = field(default_factory=dict)
    failure: Failure | None = None
    failed_action: Any = None
    doubtful: bool = False
    """Whether a call was made that may not be legal, so that a failure proves nothing."""
    overwritten: "Episode | None" = None
    """The episode before, if this one's `reset` changed its last observation."""

    @property
    def ended(self) -> bool:
        return bool(self.turns) and self.turns[-1].over and not self.failure

    @cached_property
    def leaves(self) -> Leaves:
        leaves = Leaves()
        for agent, space in self.spaces.items():
            seen = [(t.step, t.observations[agent]) for t in self.turns if agent in t.observations]
            leaves.add(agent, "obs", space, seen)
        return leaves

    def forget_originals(self) -> None:
        """Frees what only `watch` needs. The last observation waits for the next reset."""
        vars(self).pop("leaves", None)
        for turn in self.turns[:-1]:
            turn.handed = turn.given = None

    def rewards(self) -> Iterator[tuple[Turn, Any, Any]]:
        return ((turn, *each) for turn in self.turns for each in turn.rewards.items())

    def actions(self, steps: int) -> list[Any]:
        return [*(turn.action for turn in self.turns[1:]), self.failed_action][:steps]


def turn_difference(one: Turn, other: Turn) -> str | None:
    """The first of the observations, rewards and flags that differs. Info does not count."""
    for name in ("obs", "reward", "terminated", "truncated"):
        if (path := difference(one.parts.get(name), other.parts.get(name))) is not None:
            return name + path
    return None if one.over == other.over else "the end of the episode"
