"""Gives each world its own copy of `numpy.random`'s and `random`'s global generators."""

import math
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import cycle
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_WATCHED_CALLS = 5000
_SLOW_CALL = 150e-6  # seconds; ten times what swapping costs
_first_world = ContextVar("first_world", default=0)
_always_swapped = ContextVar("always_swapped", default=False)


@contextmanager
def numbered_from(first: int) -> Iterator[None]:
    """Worlds that are made inside are those from `first` on, of a simulator that is split up."""
    token = _first_world.set(first)
    try:
        yield
    finally:
        _first_world.reset(token)


@contextmanager
def always_swapped() -> Iterator[None]:
    """Inside, even a late or rare draw depends on its episode alone, at a cost for each call."""
    token = _always_swapped.set(True)
    try:
        yield
    finally:
        _always_swapped.reset(token)


@contextmanager
def seeded_by_place(world: int) -> Iterator[None]:
    """Around the making of a world, so that what it draws is the same in whichever process."""
    seed = 2**31 + _first_world.get() + world  # beyond the seeds of episodes
    own = get_bit_generator(), random.getstate()
    set_bit_generator(np.random.MT19937(seed))
    random.seed(seed)
    try:
        yield
    finally:
        set_bit_generator(own[0])
        random.setstate(own[1])


class GlobalGenerators:
    """Makes a simulator that draws from the global generators repeatable, world by world.

    Swapping one costs as much as a small simulator's step. So for such a one, unless
    `always_swapped`, that stops after many calls without a draw from it, and starts again for good
    if one is seen later.
    """

    def __init__(self, on_draw: Callable[[], None]) -> None:
        self._on_draw = on_draw
        self._both = _NumpyGenerator(), _PythonGenerator()
        self._calls = 0
        self._quickest = math.inf

    def begin(self, seeds: Mapping[int, int]) -> None:
        """Episodes begin with these seeds, by world."""
        for generator in self._both:
            generator.begin(seeds)

    def run(self, worlds: list[int], calls: Iterator[Any], results: list[Any]) -> None:
        """Adds each world's result from `calls`, a lazy iterator, under that world's generators.

        Afterwards the caller's own generators are back in place.
        """
        numpy, python = self._both
        watched = (
            self._calls < _WATCHED_CALLS or self._quickest > _SLOW_CALL or _always_swapped.get()
        )
        swaps_numpy, swaps_python = watched or numpy.drawn, watched or python.drawn
        numpy.borrow(swaps_numpy)
        python.borrow(swaps_python)
        try:
            if worlds and (swaps_numpy or swaps_python):
                swapped = [numpy] * swaps_numpy + [python] * swaps_python
                began = time.perf_counter()
                for world in worlds:
                    for each in swapped:
                        each.enter(world)
                    results.append(next(calls))
                    for each in swapped:
                        each.leave(world)
                self._quickest = min(self._quickest, (time.perf_counter() - began) / len(worlds))
            results.extend(calls)
            if len(results) < len(worlds):
                raise RuntimeError("StopIteration")  # which `extend` took for the end
        finally:
            numpy.give_back(swaps_numpy)
            python.give_back(swaps_python)
        self._calls += len(results)
        if numpy.drawn or python.drawn:
            self._on_draw()


class _Generator(ABC):
    """One global generator. Until an episode draws from it, it is seeded anew for each call: one
    more draw then tells whether it has moved, far faster than a look at its state would.
    """

    def __init__(self) -> None:
        self.drawn = False
        self._seeds: dict[int, int] = {}
        self._moved: set[int] = set()
        self._first_draws: dict[int, tuple[int, float]] = {}  # by world, with its seed

    def begin(self, seeds: Mapping[int, int]) -> None:
        self._seeds.update(seeds)
        self._moved.difference_update(seeds)

    def enter(self, world: int) -> None:
        self._load(world)
        if world not in self._moved:
            seed = self._seeds[world]
            if self._first_draws.get(world, (None,))[0] != seed:
                self._seed(seed)
                self._first_draws[world] = seed, self._draw()
            self._seed(seed)

    def leave(self, world: int) -> None:
        if world in self._moved or self._draw() != self._first_draws[world][1]:
            self.drawn = True
            self._moved.add(world)
            self._store(world)

    @abstractmethod
    def borrow(self, swapped: bool) -> None:
        """Before a batch of calls. If it will not be swapped for them, prepare to see a draw."""

    @abstractmethod
    def give_back(self, swapped: bool) -> None: ...

    @abstractmethod
    def _seed(self, seed: int) -> None: ...

    @abstractmethod
    def _draw(self) -> float: ...

    @abstractmethod
    def _load(self, world: int) -> None: ...

    @abstractmethod
    def _store(self, world: int) -> None:
        """Keeps the state for `_load`."""


class _NumpyGenerator(_Generator):
    """A spare normal draw that the caller's generator has kept is dropped: saving it is slow."""

    def __init__(self) -> None:
        super().__init__()
        self._bits: dict[int, np.random.MT19937] = {}
        self._spare = np.random.MT19937(0)  # for worlds that have never drawn: making one is slow
        self._bait, self._twin = np.random.MT19937(0), np.random.MT19937(0)

    def borrow(self, swapped: bool) -> None:
        self._own = get_bit_generator()
        set_bit_generator(self._bait)

    def give_back(self, swapped: bool) -> None:
        set_bit_generator(self._own)
        self.drawn |= self._bait.random_raw() != self._twin.random_raw()

    def _seed(self, seed: int) -> None:
        np.random.seed(seed % 2**32)

    def _draw(self) -> float:
        return np.random.random()

    def _load(self, world: int) -> None:
        set_bit_generator(self._bits.get(world, self._spare))

    def _store(self, world: int) -> None:
        if world not in self._bits:
            self._bits[world], self._spare = self._spare, np.random.MT19937(0)


class _PythonGenerator(_Generator):
    def __init__(self) -> None:
        super().__init__()
        self._states: dict[int, tuple[Any, ...]] = {}
        self._looks = cycle([True] + [False] * 30)  # when not swapped, since a look is slow

    def borrow(self, swapped: bool) -> None:
        self._own = random.getstate() if swapped or next(self._looks) else None

    def give_back(self, swapped: bool) -> None:
        if self._own:
            self.drawn |= not swapped and random.getstate() != self._own
            random.setstate(self._own)

    def _seed(self, seed: int) -> None:
        random.seed(seed)

    def _draw(self) -> float:
        return random.random()

    def _load(self, world: int) -> None:
        if world in self._moved:
            random.setstate(self._states[world])

    def _store(self, world: int) -> None:
        self._states[world] = random.getstate()
