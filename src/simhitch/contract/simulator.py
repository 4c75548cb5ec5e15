"""The two sides of the loop: a simulator, and a controller that answers it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from simhitch.contract.fields import Array, Values
from simhitch.contract.frames import Actions, Frame, Rows
from simhitch.contract.spec import Spec


class Controller(ABC):
    """Chooses actions for many agents at once, in physical units."""

    def begin(self, worlds: Array, seeds: Array) -> None:
        """New episodes begin in these worlds: forget what was remembered of them."""

    @abstractmethod
    def act(self, role: str, rows: Rows) -> Values:
        """One action for each row."""


@dataclass(frozen=True)
class Picture:
    """An image or animation for a report."""

    title: str
    media_type: str
    data: bytes


class Simulator(ABC):
    """A number of independent worlds that share one spec.

    1. A step advances each addressed world until an agent must decide or has ended. There are no
       dummy rows and no ignored actions.
    2. An ending is reported once, with its final observation. A time limit is TRUNCATED. When a
       world ends, so does every agent still in it.
    3. Nothing resets by itself.
    4. An episode's outside randomness depends on its seed alone: not on the controller, the
       other worlds or earlier episodes.
    """

    spec: Spec
    worlds: int

    @abstractmethod
    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        """Begin an episode in each of `worlds` (ascending), and run it to its first decision.

        `seeds`, and each array of `start`, have one entry for each. `start` may fix any of the
        spec's start fields. A world may be reset at any time.
        """

    @abstractmethod
    def step(self, actions: Mapping[str, Actions]) -> Frame:
        """Apply actions, by role. Every deciding agent of an addressed world must get one."""

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        """Step some worlds and reset others. Override it if one call costs less than two."""
        return self.step(actions), self.reset(worlds, seeds)

    def close(self) -> None:
        """Release what the simulator holds. Closing twice is harmless."""

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        """Makers of the controllers that come with this simulator, by name."""
        return {}

    def render(self, world: int) -> Array | None:
        """An RGB image of a world, if the simulator can draw one."""
        return None

    def scene(self, world: int) -> Values:
        """A copy of what `illustrate` needs to know of a world now. Empty if it draws nothing."""
        return {}

    def illustrate(self, scenes: Sequence[Values]) -> Sequence[Picture]:
        """Pictures of one episode, from scenes taken along it, the first and last included."""
        return ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
