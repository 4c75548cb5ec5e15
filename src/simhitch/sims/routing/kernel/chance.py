"""Random draws. Each ingress and each flow has its own stream, so no decision can shift them."""

import math

import numba
import numpy as np

from simhitch.randomness.seeds import GOLDEN, scramble
from simhitch.sims.routing.kernel.jit import Record, jit

_scramble = numba.njit(scramble)


@jit
def bits(stream: Record) -> np.uint64:
    """Advances `stream`, which is any record with a field of that name."""
    stream.stream += GOLDEN
    drawn: np.uint64 = _scramble(stream.stream)
    return drawn


@jit
def uniform(stream: Record) -> float:
    """Between 0 and 1, and neither of them."""
    return (float(bits(stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@jit
def pick(stream: Record, count: int) -> int:
    return 0 if count == 1 else int(uniform(stream) * count)


@jit
def normal(stream: Record, mean: float, stdev: float) -> float:
    if stdev == 0:
        return mean
    radius = math.sqrt(-2 * math.log(uniform(stream)))
    return mean + stdev * radius * math.cos(2 * math.pi * uniform(stream))
