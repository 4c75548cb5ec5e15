"""Random numbers for many worlds at once, each of which depends on its own world's key alone."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from simhitch.contract import Array, SimulatorError
from simhitch.randomness.seeds import GOLDEN, mix, scramble

Size = int | tuple[int, ...] | None


def shares(keys: Array, turn: Array | int, shape: tuple[int, ...]) -> Array:
    """For each key, the `turn`th array of that shape in its stream of numbers in (0, 1)."""
    numbers: Array = ((_bits(keys, turn, shape) >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52
    return numbers


def normal(keys: Array, turn: Array | int, shape: tuple[int, ...]) -> Array:
    """Like `shares`, but standard normal, by the Box-Muller transform."""
    bits = _bits(keys, turn, shape)
    radius = np.sqrt(-2 * np.log(((bits >> np.uint64(24)).view(np.int64) + 0.5) * 2.0**-40))
    # In single precision, the cosine takes a tenth of the time.
    angle = (bits.view(np.int64) & 0xFFFFFF).astype(np.float32) * (2 * math.pi * 2.0**-24)
    return np.asarray(radius * np.cos(angle))


def _bits(keys: Array, turn: Array | int, shape: tuple[int, ...]) -> Array:
    width = math.prod(shape)
    first = keys + np.atleast_1d(turn * width).astype(np.uint64) * GOLDEN
    bits: Array = scramble(first + (np.arange(1, width + 1, dtype=np.uint64) * GOLDEN)[:, None])
    return bits.T.reshape(len(keys), *shape)


class BatchGenerator:
    """A batched model's `rng`. Each method of NumPy's `Generator` gives one draw of `size` for each
    world, on the first axis. Its parameters broadcast against that, so they may differ by world.
    """

    def __init__(self, seeds: Array, step: Array) -> None:
        self._seeds, self._step = seeds, step
        self._calls = 0

    def random(self, size: Size = None) -> Array:
        return shares(self._keys(), 0, self._shape(size)[1:])

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Array:
        low, high = self._fitted(size, low, high)
        return np.asarray(low + (high - low) * self.random(size))

    def standard_normal(self, size: Size = None) -> Array:
        return normal(self._keys(), 0, self._shape(size)[1:])

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        loc, scale = self._fitted(size, loc, scale)
        return np.asarray(loc + scale * self.standard_normal(size))

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Array:
        return np.asarray(-self._fitted(size, scale)[0] * np.log(self.random(size)))

    def integers(
        self, low: Any, high: Any = None, size: Size = None, endpoint: bool = False
    ) -> Array:
        low, high = (0, low) if high is None else (low, high)
        return np.floor(self.uniform(low, np.add(high, endpoint), size)).astype(np.int64)

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Array:
        choices = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        edges = np.cumsum(np.ones(len(choices)) if p is None else p, axis=-1)
        places = (self.random(size)[..., None] * edges[..., -1:] >= edges).sum(axis=-1)
        return np.asarray(choices[places])

    def __getattr__(self, name: str) -> Callable[..., Array]:
        """Any other distribution, drawn world by world."""
        method = getattr(np.random.Generator, name)

        def draw(*parameters: Any, size: Size = None, **named: Any) -> Array:
            fitted = self._fitted(size, *parameters, *named.values())
            drawn = []
            for key, *row in zip(self._keys().tolist(), *fitted, strict=True):
                keywords = dict(zip(named, row[len(parameters) :], strict=True))
                generator = np.random.default_rng(key)
                drawn.append(method(generator, *row[: len(parameters)], **keywords, size=size))
            return np.array(drawn)

        return draw

    def _keys(self) -> Array:
        self._calls += 1
        return mix(self._calls, self._seeds, self._step)

    def _shape(self, size: Size) -> tuple[int, ...]:
        return len(self._seeds), *(() if size is None else np.atleast_1d(size).tolist())

    def _fitted(self, size: Size, *parameters: Any) -> list[Array]:
        shape = self._shape(size)
        try:
            return [np.broadcast_to(each, shape) for each in parameters]
        except ValueError:
            shapes = ", ".join(str(np.shape(each)) for each in parameters)
            raise SimulatorError(
                f"rng was given parameters of shape {shapes} for draws of shape {shape}, with the"
                " worlds first; say how many numbers one world needs, as in size=2"
            ) from None
