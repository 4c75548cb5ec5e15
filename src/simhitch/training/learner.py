"""What `train` asks of a learning library."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from simhitch.contract import Array, Simulator, Spec
from simhitch.execution.resolve import make
from simhitch.policy.role import RolePolicy
from simhitch.stepping.rollout import Ended
from simhitch.training.settings import Settings

State = Mapping[str, Array]
"""Weights, optimiser moments and scaling statistics by name. It goes in a safetensors file."""


@dataclass(frozen=True)
class Job:
    source: Any
    options: Mapping[str, Any]
    """The keywords for `make`, other than `worlds`."""
    spec: Spec
    settings: Settings
    seed: int
    """Of the episodes and the learner. A resumed run gets a new one, so no episode repeats."""
    ray: str | None = None
    state: State | None = None
    """What `Learner.state` gave at the checkpoint that this run resumes from."""

    def open(self, worlds: int | None = None) -> Simulator:
        return make(self.source, worlds=worlds or self.settings.worlds, **self.options)


@dataclass
class Lesson:
    """What one round of experience and learning brought."""

    steps: int = 0
    returns: list[float] = field(default_factory=list)
    """Of the episodes that ended."""
    lost: int = 0
    log: dict[str, float] = field(default_factory=dict)
    """The library's own figures, such as losses, for TensorBoard."""

    def count(self, episodes: Iterable[Ended]) -> None:
        for ended in episodes:
            self.returns += ended.returns[~ended.lost].tolist()
            self.lost += int(ended.lost.sum())


class Learner(ABC):
    """Is made from a `Job`, and has a usable policy from then on."""

    _students: Mapping[str, Any]
    """For each role, what learns it. Each has a `policy()` and a `state()`."""

    @abstractmethod
    def learn(self, steps_done: int) -> Lesson:
        """One round, of no more decisions than the job has left. None at all ends the run."""

    def policies(self) -> dict[str, RolePolicy]:
        """What has been learned so far, by role."""
        return {role: student.policy() for role, student in self._students.items()}

    def state(self) -> State:
        parts = [prefixed(role, student.state()) for role, student in self._students.items()]
        return {name: array for each in parts for name, array in each.items()}

    def close(self) -> None:
        """Release the simulator, and whatever else the learner holds."""


def prefixed(prefix: str, state: State) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in state.items()}


def part(prefix: str, state: State) -> dict[str, Array]:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {
        name.removeprefix(start): each for name, each in state.items() if name.startswith(start)
    }
