"""Gives each world its own copy of `numpy.random`'s and `random`'s global generators."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

_WATCHED_CALLS = 2000


class GlobalGenerators:
    """Makes a simulator that draws from the global generators repeatable, world by world.

    Swapping them costs more than a small simulator's step. So it stops after many calls without a
    draw, and starts again for good if one is seen later.
    """

    def __init__(self, worlds: int, on_first_draw: Callable[[], None]) -> None:
        self._on_first_draw = on_first_draw
        self._seeds = [0] * worlds
        self._states: dict[int, tuple[np.random.MT19937, tuple[Any, ...]]] = {}
        self._drawn = False
        self._calls = 0

    @property
    def swapping(self) -> bool:
        return self._drawn or self._calls < _WATCHED_CALLS

    def begin(self, world: int, seed: int) -> None:
        self._seeds[world] = seed
        self._states.pop(world, None)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Around a batch of calls. Afterwards the caller's own generators are as they were."""
        if self.swapping:
            own = np.random.get_bit_generator(), np.random.get_state(legacy=False)
            own_python = random.getstate()
            try:
                yield
            finally:
                np.random.set_bit_generator(own[0])
                np.random.set_state(own[1])
                random.setstate(own_python)
        else:
            before = _fingerprint()
            yield
            self._note(before)

    def call(self, world: int, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call with this world's generators in place."""
        if world not in self._states:
            seed = self._seeds[world]
            self._states[world] = np.random.MT19937(seed), random.Random(seed).getstate()
        bits, python_state = self._states[world]
        np.random.set_bit_generator(bits)
        random.setstate(python_state)
        before = None if self._drawn else _fingerprint()
        result = function(*arguments)
        self._states[world] = bits, random.getstate()
        self._calls += 1
        if before is not None:
            self._note(before)
        return result

    def _note(self, before: object) -> None:
        if _fingerprint() != before:
            self._drawn = True
            self._on_first_draw()


def _fingerprint() -> object:
    state = np.random.get_bit_generator().state["state"]
    return [np.asarray(part).tobytes() for part in state.values()], random.getstate()
