"""The record of an episode, in one form for every API. Rules read nothing else of it."""

import zlib
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simhitch.checking.leaves import Leaves
from simhitch.checking.policies import Controls, Entry, Policy
from simhitch.checking.sites import Site
from simhitch.checking.trajectories import Trajectory
from simhitch.checking.values import difference, entries, flat, numbers
from simhitch.contract import Array
from simhitch.sources.spaces import MASK

if TYPE_CHECKING:
    from simhitch.checking.drivers.base import Driver

EVERYONE = object()
_MOST_ENTRIES = 256


class Detour(NamedTuple):
    """Another policy takes over: by default for every agent, step and entry of the action."""

    policy: Policy
    agent: Any = EVERYONE
    steps: Container[int] | None = None
    entry: Entry | None = None
    within: tuple[float, float] | None = None
    """The entry is replaced only while its level lies between these."""

    def applies(self, agent: Any, step: int) -> bool:
        return self.agent in (EVERYONE, agent) and (self.steps is None or step in self.steps)

    def merged(self, usual: Array, other: Array, controls: Controls) -> Array:
        if self.entry is None:
            return other
        levels, position = usual.copy(), self.entry.position
        if self.entry in controls.entries and (
            not self.within or self.within[0] <= usual[position] <= self.within[1]
        ):
            levels[position] = other[position]
        return levels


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
    plain_integers: bool = False
    """Whether a discrete action is sent as an `int`, and not as a NumPy integer."""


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

    @property
    def reward(self) -> float:
        """That of all agents together."""
        return sum(numbers(self.rewards))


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
    levels: list[Array] = field(default_factory=list)
    """What each action was made from, in order."""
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

    @cached_property
    def trajectory(self) -> Trajectory | None:
        """With all agents as one. None unless every step gives as many numbers, all finite."""
        if self.failure or not 0 < self.steps < len(self.turns):
            return None
        read = flat if self.entry_names else _checksum
        rows = [read(turn.observations) for turn in self.turns]
        actions = [flat(turn.action) for turn in self.turns[1:]]
        if len(set(map(len, rows))) > 1 or len(set(map(len, actions))) > 1 or not len(rows[0]):
            return None
        arrays = np.array(rows), np.array(actions), np.array([t.reward for t in self.turns[1:]])
        last = self.turns[-1]
        terminated = last.over and bool(last.terminated) and not last.truncated
        is_finite = all(np.isfinite(each).all() for each in arrays)
        return Trajectory(*arrays, terminated) if is_finite else None

    @property
    def entry_names(self) -> list[str]:
        """For each column of the trajectory's observations; "" for a mask's. None are given for
        an observation so large that the trajectory holds only its checksum.
        """
        parts = list(entries(self.turns[0].observations, "obs"))
        if sum(array.size for _, array in parts) > _MOST_ENTRIES:
            return []
        return [
            "" if path.endswith(MASK) else f"{path}{list(index) or ''}"
            for path, array in parts
            for index in np.ndindex(array.shape)
        ]

    def forget_originals(self) -> None:
        """Frees what only `watch` needs. The last observation waits for the next reset."""
        vars(self).pop("leaves", None)
        for turn in self.turns[:-1]:
            turn.handed = turn.given = None

    def rewards(self) -> Iterator[tuple[Turn, Any, Any]]:
        return ((turn, *each) for turn in self.turns for each in turn.rewards.items())

    def actions(self, steps: int) -> list[Any]:
        return [*(turn.action for turn in self.turns[1:]), self.failed_action][:steps]


def trajectories_of(episodes: Iterable[Episode]) -> list[tuple[Episode, Trajectory]]:
    """The episodes that have a trajectory as wide as the first one's, each with it."""
    pairs = [(each, each.trajectory) for each in episodes if each.trajectory]
    widths = [(each.observations.shape[1], each.actions.shape[1]) for _, each in pairs]
    return [pair for pair, width in zip(pairs, widths, strict=True) if width == widths[0]]


def _checksum(value: Any) -> Array:
    return np.array([sum(zlib.crc32(array.tobytes()) for _, array in entries(value))], float)


def turn_difference(one: Turn, other: Turn) -> str | None:
    """The first of the observations, rewards and flags that differs. Info does not count."""
    for name in ("obs", "reward", "terminated", "truncated"):
        if (path := difference(one.parts.get(name), other.parts.get(name))) is not None:
            return name + path
    return None if one.over == other.over else "the end of the episode"
