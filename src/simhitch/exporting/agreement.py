"""What it means for an export to agree with its policy, and readings to try that on."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Choice, Column, Integer, Set
from simhitch.encoding.codec import WIDEST, bounds_scaling, declared_scaling
from simhitch.policy import Pid, RolePolicy, Sample
from simhitch.policy.flat import flat_bounds, flatten

TOLERANCE = 1e-4
"""As a share of an action's range."""
_STEPS_IN_AN_EPISODE = 50


def action_ranges(fields: Mapping[str, Column], actions: Array) -> Array:
    """What a difference in each number of these flat actions is a share of.

    That is its declared range. One that stands for "no bound" would let anything pass, so there it
    is the range in use. It is never so narrow that float32 could not keep the tolerance.
    """
    low, high = flat_bounds(fields)
    size = np.abs(actions).max(axis=0).astype(float)
    half = high / 2 - low / 2
    half = np.where(half < WIDEST, half, np.minimum(half, np.maximum(size, 1)))
    finest = 2 * np.spacing(size.astype(np.float32)) / TOLERANCE
    ranges: Array = np.maximum(np.maximum(2 * half, finest), np.finfo(np.float32).tiny)
    return ranges


def drawn_sample(policy: RolePolicy | Pid, steps: int) -> Sample:
    """Random readings of the size that the policy is used to, for want of real ones."""
    rng, role = np.random.default_rng(0), policy.role
    scaling, seen = declared_scaling(role.observation), {}
    if isinstance(policy, RolePolicy):
        scaling, seen = scaling | dict(policy.observation_codec.scaling), dict(policy.seen)

    def draw(name: str, column: Column) -> Array:
        size = (steps, *column.shape)
        if isinstance(column, Choice) or isinstance(role.observation.get(name), Set):
            low, high = (end.astype(np.int64) for end in column.bounds)
            return rng.integers(low, high, size, endpoint=True)
        center, scale = scaling.get(name) or bounds_scaling(column)
        value = rng.uniform(*seen[name], size) if name in seen else rng.normal(center, scale, size)
        return (np.rint(value) if isinstance(column, Integer) else value).clip(*column.bounds)

    values = {name: draw(name, column) for name, column in role.columns.items()}
    counts = np.array(policy.action_codec.counts, int)
    allowed = rng.random((steps, counts.sum())) < 0.7
    allowed[:, np.cumsum(counts) - 1] = True
    is_first = np.arange(steps) % _STEPS_IN_AN_EPISODE == 0
    return Sample(flatten(role.columns, values).astype(np.float32), allowed, is_first)
