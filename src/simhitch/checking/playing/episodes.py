"""The record of an episode, in one form for every API. Rules read nothing else of it."""

import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simhitch.checking.analysis.trajectories import Trajectory
from simhitch.checking.drivers.base import Driver
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.guard import Failure
from simhitch.checking.inspection.values import entries, flat
from simhitch.checking.playing.leaves import Leaves
from simhitch.checking.playing.policies import ActionMapper, Entry, Policy
from simhitch.contract import Array
from simhitch.sources.spaces import MASK

EVERYONE = object()
_MOST_ENTRIES = 256


class Intervention(NamedTuple):
    """Another policy takes over: by default for every agent, step and entry of the action."""

    policy: Policy
    agent: Any = EVERYONE
    steps: Container[int] | None = None
    entry: Entry | None = None
    within: tuple[float, float] | None = None
    """The entry is replaced only while its level lies between these."""

    def applies(self, agent: Any, step: int) -> bool:
        return self.agent in (EVERYONE, agent) and (self.steps is None or step in self.steps)

    def merged(self, usual: Array, other: Array, mapper: ActionMapper) -> Array:
        if self.entry is None:
            return other
        levels, position = usual.copy(), self.entry.position
        if self.entry in mapper.entries and (
            not self.within or self.within[0] <= usual[position] <= self.within[1]
        ):
            levels[position] = other[position]
        return levels


class Plan(NamedTuple):
    """How to play an episode."""

    policy: Policy
    seed: int
    steps: int
    seeded: bool = True
    """Whether `reset` is given the seed. Either way, it fixes the policy's choices."""
    pinned: bool = True
    """Whether the seed also fixes the generators that the environment itself may not seed."""
    reseeded: str | None = None
    """The one of those generators, or "*" for all, that is fixed to something else."""
    intervention: Intervention | None = None
    integer: Callable[[Any], Any] | None = None
    """Makes what is sent as a discrete action, in place of the instance's usual type."""


@dataclass(eq=False)
class Episode:
    plan: Plan
    driver: Driver
    used: bool
    """Whether the instance had played before."""
    timesteps: list[Timestep] = field(default_factory=list)
    steps: int = 0
    spaces: dict[Any, Any] = field(default_factory=dict)
    """Each agent's observation space, as it was when the agent appeared."""
    mappers: dict[Any, ActionMapper] = field(default_factory=dict)
    levels: list[Array] = field(default_factory=list)
    """What each action was made from, in order."""
    failure: Failure | None = None
    failed_action: Any = None
    maybe_illegal: bool = False
    """Whether a call was made that may not be legal, so that a failure proves nothing."""
    overwritten: "Episode | None" = None
    """The episode before, if this one's `reset` changed its last observation."""

    @property
    def ended(self) -> bool:
        return bool(self.timesteps) and self.timesteps[-1].over and not self.failure

    @cached_property
    def leaves(self) -> Leaves:
        leaves = Leaves()
        for agent, space in self.spaces.items():
            seen = [
                (t.step, t.observations[agent]) for t in self.timesteps if agent in t.observations
            ]
            leaves.add(agent, "obs", space, seen)
        return leaves

    @cached_property
    def trajectory(self) -> Trajectory | None:
        """With all agents as one. None unless every step gives as many numbers, all finite."""
        if self.failure or not 0 < self.steps < len(self.timesteps):
            return None
        read = flat if self.entry_names else _checksum
        rows = [read(timestep.observations) for timestep in self.timesteps]
        actions = [flat(timestep.action) for timestep in self.timesteps[1:]]
        if len(set(map(len, rows))) > 1 or len(set(map(len, actions))) > 1 or not len(rows[0]):
            return None
        arrays = np.array(rows), np.array(actions), np.array([t.reward for t in self.timesteps[1:]])
        last = self.timesteps[-1]
        terminated = last.over and bool(last.terminated) and not last.truncated
        is_finite = all(np.isfinite(each).all() for each in arrays)
        return Trajectory(*arrays, terminated) if is_finite else None

    @property
    def entry_names(self) -> list[str]:
        """For each column of the trajectory's observations; "" for a mask's. None are given for
        an observation so large that the trajectory holds only its checksum.
        """
        parts = list(entries(self.timesteps[0].observations, "obs"))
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
        for timestep in self.timesteps[:-1]:
            timestep.handed = timestep.given = None

    def rewards(self) -> Iterator[tuple[Timestep, Any, Any]]:
        return (
            (timestep, *each) for timestep in self.timesteps for each in timestep.rewards.items()
        )

    def actions(self, steps: int) -> list[Any]:
        return [*(timestep.action for timestep in self.timesteps[1:]), self.failed_action][:steps]


def trajectories_of(episodes: Iterable[Episode]) -> list[tuple[Episode, Trajectory]]:
    """The episodes that have a trajectory as wide as the first one's, each with it."""
    pairs = [(each, each.trajectory) for each in episodes if each.trajectory]
    widths = [(each.observations.shape[1], each.actions.shape[1]) for _, each in pairs]
    return [pair for pair, width in zip(pairs, widths, strict=True) if width == widths[0]]


def _checksum(value: Any) -> Array:
    return np.array([sum(zlib.crc32(array.tobytes()) for _, array in entries(value))], float)
