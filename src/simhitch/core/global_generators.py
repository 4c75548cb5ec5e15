"""Gives each world its own copy of `numpy.random`'s and `random`'s global generators."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

Caller: TypeAlias = Callable[[int, Callable[..., Any], tuple[Any, ...]], Any]
"""Takes a world, a function and its arguments, and calls it with that world's generators."""

_WATCHED_CALLS = 20_000
_UNDRAWN = 624  # the position in a Mersenne Twister that has only been seeded
_first_world = ContextVar("first_world", default=0)


@contextmanager
def numbered_from(first: int) -> Iterator[None]:
    """Worlds that are made inside are those from `first` on, of a simulator that is split up."""
    token = _first_world.set(first)
    try:
        yield
    finally:
        _first_world.reset(token)


@contextmanager
def seeded_by_place(world: int) -> Iterator[None]:
    """Around the making of a world, so that what it draws is the same in whichever process."""
    seed = 2**31 + _first_world.get() + world  # beyond the seeds of episodes
    with _put_back():
        np.random.set_bit_generator(np.random.MT19937(seed))
        random.seed(seed)
        yield


class GlobalGenerators:
    """Makes a simulator that draws from the global generators repeatable, world by world.

    NumPy's is always swapped. Python's costs as much to swap as a small simulator's step. So that
    stops, for steps, after many calls without a draw, and starts again for good if one is seen.
    """

    def __init__(self, worlds: int, on_draw: Callable[[], None]) -> None:
        self._on_draw = on_draw
        self._numpy = [np.random.MT19937(0) for _ in range(worlds)]
        self._seeds = [0] * worlds
        self._first_draws = [0.0] * worlds
        self._python: dict[int, tuple[Any, ...]] = {}  # of the episodes that have drawn from it
        self._python_drawn = False
        self._calls = 0
        self._batches = 0

    @contextmanager
    def resetting(self, worlds: list[int], seeds: list[int]) -> Iterator[Caller]:
        """Around a batch of resets. Afterwards the caller's own generators are back in place."""
        with _put_back():
            for world, seed in zip(worlds, seeds, strict=True):
                np.random.set_bit_generator(self._numpy[world])
                np.random.seed(seed % 2**32)
                random.seed(seed)
                self._seeds[world], self._first_draws[world] = seed, random.random()
                self._python.pop(world, None)
            yield self._with_both
        self._look_for_numpy_draws(worlds[0])

    @contextmanager
    def stepping(self, worlds: list[int]) -> Iterator[Caller]:
        """Likewise around a batch of steps."""
        swapping = self._python_drawn or self._calls < _WATCHED_CALLS
        with _put_back() as before:
            yield self._with_both if swapping else self._with_numpy
            if not swapping and random.getstate() != before:
                self._note_python_draw()
        self._look_for_numpy_draws(worlds[0])

    def _with_numpy(self, world: int, function: Callable[..., Any], arguments: Any) -> Any:
        np.random.set_bit_generator(self._numpy[world])
        return function(*arguments)

    def _with_both(self, world: int, function: Callable[..., Any], arguments: Any) -> Any:
        self._calls += 1
        if has_drawn := world in self._python:
            random.setstate(self._python[world])
        else:
            random.seed(self._seeds[world])
        result = self._with_numpy(world, function, arguments)
        # One more draw tells whether it has moved, at a hundredth of the cost of reading its state.
        if has_drawn or random.random() != self._first_draws[world]:
            self._python[world] = random.getstate()
            self._note_python_draw()
        return result

    def _note_python_draw(self) -> None:
        if not self._python_drawn:
            self._python_drawn = True
            self._on_draw()

    def _look_for_numpy_draws(self, world: int) -> None:
        """Only to tell the user, so it is done ever more rarely."""
        self._batches += 1
        if self._batches.bit_count() <= 2 and self._numpy[world].state["state"]["pos"] != _UNDRAWN:
            self._on_draw()


@contextmanager
def _put_back() -> Iterator[tuple[Any, ...]]:
    """Restores both generators, but for a spare normal draw of NumPy's. Yields Python's state."""
    bits, state = np.random.get_bit_generator(), random.getstate()
    try:
        yield state
    finally:
        np.random.set_bit_generator(bits)
        random.setstate(state)
