"""What `train` asks of a learning library."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from simhitch.contract import Array, Simulator, Spec
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.policy import Policy, RolePolicy
from simhitch.sources.source import Source
from simhitch.stepping.rollout import Ended
from simhitch.training.deployment import Seen, deployable
from simhitch.training.evaluation import Evaluation
from simhitch.training.settings import Settings
from simhitch.training.warmup import Warmup

State = Mapping[str, Array]
"""Weights, optimiser moments and scaling statistics by name. It goes in a safetensors file."""


@dataclass(frozen=True)
class Problem:
    """What a learner is made from."""

    source: Source
    runtime: Runtime
    spec: Spec
    settings: Settings
    seed: int
    """Of the episodes and the learner. A resumed run gets a new one, so no episode repeats."""
    state: State | None = None
    """What `Learner.state` gave at the checkpoint that this run resumes from."""

    def open(self, worlds: int) -> Simulator:
        return open_simulator(self.source, self.runtime.with_worlds(worlds))


@dataclass
class Iteration:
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
    """Is made from a `Problem`, its open simulator and the warm-up, and has a policy at once."""

    roles: Mapping[str, Any]
    """For each role, what learns it. Each has a `policy()` and a `state()`."""

    def __init__(self, problem: Problem, warmup: Warmup | None = None) -> None:
        self.spec = problem.spec
        self.seen = {name: Seen(role) for name, role in problem.spec.roles.items()}
        for name, seen in self.seen.items():
            seen.ranges |= part(f"{name}/seen", problem.state or {})
            if problem.state is None and warmup and name in warmup.experience:
                seen.observe(warmup.observations(name))

    @abstractmethod
    def learn(self, progress: float, most: int) -> Iteration:
        """One round, of at most `most` decisions. None at all ends the run.

        `progress` runs from 0 to 1 over the whole run.
        """

    def evaluate(self, policy: Policy) -> Evaluation | None:
        """Plays the same episodes each time. None where that cannot tell policies apart."""
        return None

    def policies(self) -> dict[str, RolePolicy]:
        """What has been learned so far, by role."""
        return {
            role: deployable(each.policy(), self.spec.sample_time, self.seen[role])
            for role, each in self.roles.items()
        }

    def state(self) -> State:
        parts = [prefixed(role, each.state()) for role, each in self.roles.items()]
        parts += [prefixed(f"{role}/seen", each.ranges) for role, each in self.seen.items()]
        return {name: array for each in parts for name, array in each.items()}

    def close(self) -> None:
        """Release whatever the learner holds."""


def prefixed(prefix: str, state: State, separator: str = "/") -> dict[str, Array]:
    return {f"{prefix}{separator}{name}": array for name, array in state.items()}


def part(prefix: str, state: State, separator: str = "/") -> dict[str, Array]:
    """The inverse of `prefixed`."""
    start = prefix + separator
    return {
        name.removeprefix(start): each for name, each in state.items() if name.startswith(start)
    }
