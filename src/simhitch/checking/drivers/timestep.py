"""What one call returned, in one form for every API."""

from dataclasses import dataclass, field
from typing import Any

from simhitch.checking.inspection.locations import Location
from simhitch.checking.inspection.values import difference, numbers


@dataclass(slots=True)
class Timestep:
    """One call of `reset` or `step`. A lone agent's id is None."""

    parts: dict[str, Any] = field(default_factory=dict)
    """Copies of obs, reward, terminated, truncated and info, as far as they were returned."""
    handed: Any = None
    """The very object that was returned as the observation."""
    malformed: str | None = None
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
    reset_at: Location | None = None
    """Where `step` called `reset`."""
    warned_at: Location | None = None
    """Where NumPy first warned of an invalid operation."""

    @property
    def reward(self) -> float:
        """That of all agents together."""
        return sum(numbers(self.rewards))


def timestep_difference(one: Timestep, other: Timestep) -> str | None:
    """The first of the observations, rewards and flags that differs. Info does not count."""
    for name in ("obs", "reward", "terminated", "truncated"):
        if (path := difference(one.parts.get(name), other.parts.get(name))) is not None:
            return name + path
    return None if one.over == other.over else "the end of the episode"
