"""Takes hold of the randomness that an environment may fail to seed.

With that pinned, two episodes can be compared even when the seed is ignored, so that one fault
does not hide the others.
"""

import random
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.checking.inspection.locations import Location
from simhitch.checking.inspection.state import Attribute, namespaces

GLOBAL = {"numpy.random": np.random, "random": random}
ENTROPY = "a generator that is made without a seed"
CONSTRUCTION = "__init__"
_entropy = random.Random(0)
OUTSIDE = {**GLOBAL, ENTROPY: _entropy}

_MAKERS = {
    np.random: ("default_rng", "seed", "RandomState", "SeedSequence", "PCG64", "MT19937"),
    random: ("seed", "Random"),
}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_SYSTEM = random.SystemRandom


def find(places: Iterable[Attribute]) -> dict[str, Any]:
    return {
        place.path: place.value
        for place in places
        if isinstance(place.value, _GENERATORS) and not isinstance(place.value, _SYSTEM)
    }


def pin(sources: Mapping[str, Any], seed: int, reseeded: str | None) -> None:
    """Seeds each generator. The global ones get the seed itself, so that a user can replay it."""
    for name, generator in sources.items():
        number = seed if name in GLOBAL else zlib.crc32(name.encode(), seed)
        number ^= 0x5EED if reseeded in (name, "*") else 0
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(number).state
        else:
            generator.seed(number)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


@contextmanager
def preserved(sources: Mapping[str, Any]) -> Iterator[None]:
    """Afterwards the generators are as they were."""
    states = [(generator, state_of(generator)) for generator in sources.values()]
    try:
        yield
    finally:
        for generator, state in states:
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif hasattr(generator, "setstate"):
                generator.setstate(state)
            else:
                generator.set_state(state)


@contextmanager
def entropy_replaced() -> Iterator[None]:
    """Generators that are made without a seed draw one from a stream that `pin` fixes."""
    seed = random.Random.seed

    def seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, _entropy.getrandbits(64) if a is None else a, version)

    with (
        preserved(GLOBAL),
        replaced(np.random.bit_generator, "randbits", _entropy.getrandbits),
        replaced(random.Random, "seed", seed_from_stream),
    ):
        yield


@contextmanager
def seeds_shifted(instance: Any, shift: int) -> Iterator[set[tuple[Location, int]]]:
    """Adds `shift` to every seed that a generator is given, and notes where and what it was."""
    seen: set[tuple[Location, int]] = set()

    makers = {id(getattr(module, name)) for module, names in _MAKERS.items() for name in names}
    with ExitStack() as patches:
        for namespace in (*namespaces(instance), *map(vars, _MAKERS)):
            for name, value in list(namespace.items()):
                if id(value) in makers:
                    patches.callback(namespace.__setitem__, name, value)
                    namespace[name] = _Spy(value, shift, seen)
        yield seen


@dataclass
class _Spy:
    """Stands in for a function or a class that takes a seed."""

    maker: Any
    shift: int
    seen: set[tuple[Location, int]]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        seed, *rest = *arguments, *keywords.values(), None
        if not isinstance(seed, int | np.integer):
            return self.maker(*arguments, **keywords)
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("gymnasium."):
            frame = frame.f_back
        self.seen.add((Location(frame.f_code.co_filename, frame.f_lineno), int(seed)))
        return self.maker(int(seed) + self.shift, *rest[:-1])

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.maker)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name, None)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
