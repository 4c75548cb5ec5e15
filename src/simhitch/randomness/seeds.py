"""Random numbers that depend on an episode's seed alone, for many episodes at once.

They are SplitMix64 (Steele, Lea and Flood, 2014) used as a hash: no state has to be kept, so a
draw cannot depend on which other worlds are in the batch.
"""

import secrets
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simhitch.contract import Array, InputError, Rows

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SEED_BITS = 31  # so that every simulator can take a seed, even as a Java int
_HASHED = 1024  # the first episodes of a run keep the seeds that release 0.1 gave them
_EPISODES_AHEAD = 1024
_SEEDS_AHEAD, _SEEDS_AHEAD_IN_ALL = (16, 256), 2**16  # the least and most for each world of a face
MOST_EMPTY_EPISODES = 100
"""Seeds that a face tries, in a row, for an episode that reaches its first decision."""


def scramble(bits: Any) -> Any:
    """SplitMix64's finaliser. Numba compiles this same function for the kernels."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def mix(*parts: ArrayLike) -> Array:
    """64 random bits for each combination of the parts, which broadcast against each other."""
    bits = np.zeros(1, np.uint64)
    for part in parts:
        bits = scramble(bits + GOLDEN + np.asarray(part).astype(np.uint64))
    return bits


def uniform(keys: Array, width: int) -> Array:
    """`width` numbers in (0, 1) for each key."""
    counters = np.arange(1, width + 1, dtype=np.uint64) * GOLDEN
    bits = scramble(mix(keys)[:, None] + counters)
    numbers: Array = ((bits >> np.uint64(12)) + 0.5) * 2.0**-52
    return numbers


def episode_seeds(seed: int, episodes: ArrayLike) -> Array:
    """The seeds of these episode numbers, in the run that has this seed. No two are the same.

    A negative number gives a seed for another purpose.
    """
    numbers = np.atleast_1d(np.asarray(episodes, np.int64))
    taken, owners = _first_seeds(int(seed))
    seeds = _hashed(seed, numbers)
    is_own = owners[np.searchsorted(taken, seeds).clip(max=len(taken) - 1)] == numbers
    pending = np.flatnonzero(~is_own & (numbers >= 0))
    numbers = numbers[pending]
    # Where the permutation gives an earlier episode's seed, take the one that it left unused.
    while len(pending):
        seeds[pending] = found = _permuted(seed, numbers)
        place = np.searchsorted(taken, found).clip(max=len(taken) - 1)
        clash = taken[place] == found
        pending, numbers = pending[clash], owners[place[clash]]
    return seeds


@lru_cache(256)
def _first_seeds(seed: int) -> tuple[Array, Array]:
    """The hashed seeds in ascending order, and the first episode that has each."""
    return np.unique(_hashed(seed, np.arange(_HASHED)), return_index=True)


def _hashed(seed: ArrayLike, episodes: ArrayLike) -> Array:
    return (mix(seed, episodes) >> np.uint64(64 - _SEED_BITS)).astype(np.int64)


def _permuted(seed: int, episodes: Array) -> Array:
    """A shuffle of all seeds: each of its operations can be undone."""
    bits, mask = episodes, 2**_SEED_BITS - 1
    for key in _hashed(mix(seed), np.arange(4)).tolist():
        bits = ((bits ^ key) & mask) * 0x2C1B3C6D & mask
        bits ^= bits >> 15
    return bits


class EpisodeSeeds:
    """`episode_seeds` for numbers that mostly count up. A few cost as much as a thousand."""

    def __init__(self, seed: int) -> None:
        self._seed, self._first = seed, 0
        self._ahead = np.empty(0, np.int64)

    def __getitem__(self, episodes: Array) -> Array:
        least, most = episodes.item(episodes.argmin()), episodes.item(episodes.argmax())
        if not self._first <= least <= most < self._first + len(self._ahead):
            if most - least >= _EPISODES_AHEAD:
                return episode_seeds(self._seed, episodes)
            self._first = least
            self._ahead = episode_seeds(self._seed, least + np.arange(_EPISODES_AHEAD))
        seeds: Array = self._ahead[episodes - self._first]
        return seeds


def run_seed(seed: int | None) -> int:
    """The caller's seed, checked; a fresh one for None."""
    if seed is None:
        return secrets.randbits(_SEED_BITS)
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"a seed is a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


class SeedSeries:
    """For each world of a face: the caller's seed, and then seeds that follow from it."""

    def __init__(self, worlds: int) -> None:
        self._first = np.zeros(worlds, np.int64)
        self._drawn = np.zeros(worlds, np.int64)  # the episode that each row of `_ahead` begins at
        self._used = np.zeros(worlds, np.int64)
        self._calls = 0
        self._count = int(np.clip(_SEEDS_AHEAD_IN_ALL // worlds, *_SEEDS_AHEAD))
        self._ahead = np.zeros((worlds, self._count), np.int64)
        self.begin(np.arange(worlds), run_seed(None) + np.arange(worlds))

    def begin(self, worlds: ArrayLike, seeds: ArrayLike) -> None:
        index = np.asarray(worlds)
        self._first[index], self._drawn[index], self._used[index] = seeds, 0, 0
        self._draw_ahead(index)

    def take(self, worlds: Array) -> Array:
        used = self._used[worlds]
        seeds: Array = self._ahead[worlds, used]
        self._used[worlds] = used + 1
        self._calls += 1
        if self._calls % (self._count // 2) == 0:  # a call takes at most one from each world
            self._draw_ahead(np.flatnonzero(2 * self._used >= self._count))
        return seeds

    def _draw_ahead(self, worlds: Array) -> None:
        self._drawn[worlds] += self._used[worlds]
        self._used[worlds] = 0
        first = self._first[worlds, None]
        episodes = self._drawn[worlds, None] + np.arange(self._count)
        ahead = np.where(episodes, _hashed(first, episodes), first)  # for all worlds at once
        for row in np.flatnonzero(episodes[:, -1] >= _HASHED):
            ahead[row] = episode_seeds(first[row, 0], episodes[row])
        self._ahead[worlds] = ahead


class Draws:
    """A controller's random numbers: fixed by the episode's seed, the agent and the decision."""

    def __init__(self, worlds: int, purpose: int) -> None:
        self._purpose = purpose
        self._keys = np.zeros(worlds, np.uint64)

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._keys[worlds] = mix(self._purpose, seeds)

    def uniform(self, rows: Rows, width: int) -> Array:
        keys = self._keys[rows.world]
        self._keys[rows.world] = mix(keys)
        return uniform(mix(keys, rows.agent), width)
