"""Which fields pass through a branch of their own, and its sizes, whatever library learns it."""

from collections.abc import Sequence

from simhitch.contract import Field, Integer, Set
from simhitch.policy.network import has_channels_first

RECORD_FEATURES = 32


def has_branch(field: Field) -> bool:
    is_image = isinstance(field, Integer) and field.is_image and sorted(field.shape)[1] >= 5
    return is_image or isinstance(field, Set)


def image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Channels, height and width."""
    return tuple(shape) if has_channels_first(tuple(shape)) else (shape[2], *shape[:2])


def convolutions(shape: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """Each one's channels in and out, kernel and stride.

    They are those of Mnih and others (2015) for a large image, and two small ones for a grid.
    """
    channels, *size = image_shape(shape)
    if min(size) >= 36:
        return [(channels, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
    return [(channels, 16, 3, 1), (16, 32, 3, 1)]
