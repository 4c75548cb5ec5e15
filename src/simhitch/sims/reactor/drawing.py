"""A picture of the tank."""

import numpy as np

from simhitch.contract import Array
from simhitch.sims.reactor.plant import HIGHEST, STEADY

_COLD, _HOT = np.array([50, 110, 220]), np.array([230, 50, 30])
_SIZE, _MARGIN, _WALL = 200, 20, 3


def draw(state: Array) -> Array:
    """The liquid stands at its level, and is redder when hotter. A line marks the steady level."""
    _, heat, level = (state / HIGHEST).clip(0, 1)
    image = np.full((_SIZE, _SIZE, 3), 255, np.uint8)
    image[_MARGIN : _WALL - _MARGIN, 2 * _MARGIN - _WALL : _WALL - 2 * _MARGIN] = 60
    inside = image[_MARGIN:-_MARGIN, 2 * _MARGIN : -2 * _MARGIN][::-1]
    inside[:] = 255
    inside[: round(level * len(inside))] = _COLD + heat * (_HOT - _COLD)
    inside[round(STEADY[2] * len(inside))] = 0
    return image
