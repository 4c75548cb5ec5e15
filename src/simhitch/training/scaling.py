"""Scaling from experience, for the fields whose author declared none."""

from collections.abc import Mapping

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from simhitch.contract import Array, Choice, Field, Integer, Real, Set, Values
from simhitch.encoding.codec import ObservationCodec, Scaling, declared_scaling, leaves
from simhitch.training.warmup import Warmup

CLIP = 10.0
"""No scaled observation is larger than this, whatever a simulator does later."""


class Scaler:
    """Keeps the mean and spread of one role's observations."""

    def __init__(self, fields: Mapping[str, Field], learn: bool = True) -> None:
        self._fields = fields
        self._declared = declared_scaling(fields)
        self._learned = {
            name: field
            for name, field in leaves(fields).items()
            if learn and not isinstance(field, Choice) and _needs_scale(field)
        }
        self._moments = {
            name: RunningMeanStd(epsilon=0, shape=field.shape)  # type: ignore[no-untyped-call]
            for name, field in self._learned.items()
        }

    def observe(self, observation: Values) -> None:
        for name, moments in self._moments.items():
            if len(values := present(self._fields, name, observation)):
                moments.update(values)  # type: ignore[no-untyped-call]

    def codec(self) -> ObservationCodec:
        """A codec with the scaling as it stands now."""
        learned = {name: self._scaling(name) for name, each in self._moments.items() if each.count}
        return ObservationCodec(self._fields, self._declared | learned, CLIP)

    def state(self) -> Values:
        return {
            name: np.array([np.full_like(each.mean, each.count), each.mean, each.var])
            for name, each in self._moments.items()
        }

    def restore(self, state: Values) -> None:
        for name, moments in self._moments.items():
            count, moments.mean, moments.var = state[name]
            moments.count = count.max()

    def _scaling(self, name: str) -> Scaling:
        field, moments, declared = self._learned[name], self._moments[name], self._declared[name]
        spread = np.sqrt(moments.var)
        # What has not varied yet must not be blown up when it does.
        still = spread <= 1e-6 * np.abs(moments.mean)
        scale = np.where(still, np.maximum(declared.scale, np.abs(moments.mean)), spread)
        return Scaling(np.array(moments.mean if field.typical is None else declared.center), scale)


def present(fields: Mapping[str, Field], leaf: str, observation: Values) -> Array:
    """A leaf's values, one after another. Of a Set's, only those of the records that are there."""
    values = observation[leaf]
    for name, field in fields.items():
        if isinstance(field, Set) and leaf in leaves({name: field}):
            values = values[np.arange(values.shape[1]) < observation[name][:, None]]
    return values


def _needs_scale(field: Real | Integer) -> bool:
    if isinstance(field, Integer) and (field.is_image or (field.low, field.high) == (0, 1)):
        return False
    return field.scale is None


def warmed_scaler(warmup: Warmup, role: str, learn: bool, first: float = np.inf) -> Scaler:
    """One that has seen the role's `first` decisions of each episode of the warm-up."""
    scaler = Scaler(warmup.spec.roles[role].observation, learn)
    if role in warmup.experience:
        scaler.observe(warmup.observations(role, first))
    return scaler
