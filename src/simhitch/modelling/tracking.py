"""The reward of a problem that has set points and no reward of its own."""

import numpy as np

from simhitch.contract import (
    Array,
    InputError,
    Integer,
    Real,
    Reference,
    Role,
    Values,
    setpoint_of,
)
from simhitch.modelling.per_world import PerWorld

MOVE_WEIGHT = 0.05
_NO_BOUND = 1e30


class TrackingReward:
    """Minus the absolute errors and `MOVE_WEIGHT` times the squared moves, each over its scale."""

    def __init__(self, role: Role, worlds: int) -> None:
        if not role.loops:
            raise InputError("there is no reward; write one, or give an observed field a setpoint")
        self._role = role
        self._scales = {name: _error_scale(name, role) for name in role.loops}
        self._move_scales = {
            name: np.where((scale := _declared_scale(each)) > 0, scale, np.inf)
            for name, each in role.action.items()
            if isinstance(each, Real | Integer)
        }
        self._setpoints = PerWorld(worlds, {n: Real(shape=f.shape) for n, f in role.loops.items()})
        self._moves = np.zeros(worlds)

    def note_setpoints(self, worlds: Array, true: Values) -> None:
        """A step is judged by the set points that the controller was shown before it."""
        for name, field in self._role.loops.items():
            self._setpoints.put(name, worlds, setpoint_of(field, true))

    def note_moves(self, worlds: Array, last: Values, applied: Values) -> None:
        self._moves[worlds] = sum(
            _total(((applied[name] - last[name]) / self._move_scales[name]) ** 2)
            if name in self._move_scales
            else _total(1.0 * (applied[name] != last[name]))
            for name in self._role.action
        )

    def __call__(self, worlds: Array, true: Values, steps_cut: Array) -> Array:
        """The error at an early ending counts for the steps that it cuts, so that it never pays."""
        error = sum(
            _total(np.abs(true[name] - self._setpoints.get(name, worlds)) / scale)
            for name, scale in self._scales.items()
        )
        return np.asarray(-error * (1 + steps_cut) - MOVE_WEIGHT * self._moves[worlds])


def _total(values: Array) -> Array:
    """Added in one order however many rows there are, so that no world's sum depends on that."""
    first, *others = values.reshape(len(values), -1).T
    return np.asarray(sum(others, first))


def _error_scale(name: str, role: Role) -> Array:
    """The field's own scale, or else its set point's."""
    field = role.loops[name]
    candidates = [_declared_scale(field)]
    if isinstance(field.setpoint, str):
        setpoint = Reference.parse(field.setpoint, role.columns).field(role.columns)
        candidates += [_declared_scale(setpoint)] if isinstance(setpoint, Real | Integer) else []
    else:
        candidates.append(np.abs(np.asarray(field.setpoint)))
    for scale in candidates:
        if np.all((scale > 0) & (scale < _NO_BOUND)):
            return scale
    raise InputError(
        f"{name!r} has no bounds, so its error cannot be weighed; give it a low and a high, or a"
        " scale, or write a reward"
    )


def _declared_scale(field: Real | Integer) -> Array:
    low, high = field.bounds
    return np.asarray(high / 2 - low / 2 if field.scale is None else field.scale)
