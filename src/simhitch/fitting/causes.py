"""Which observed columns the actions move. The others are set points or measured disturbances."""

from collections.abc import Collection, Iterable

import numpy as np
from scipy.special import fdtrc

from simhitch.contract import Array, Reference, Role, Spec
from simhitch.encoding.codec import spans
from simhitch.fitting.data import Data
from simhitch.fitting.linear import least_squares, most_lags
from simhitch.twin.columns import Kind
from simhitch.twin.history import features

_SIGNIFICANCE = 1e-6
_STEADY = 0.8  # the share of steps in which a set point stays, or a clock ticks, as usual
# The least share of a column's unexplained change for which the rest must account.
_LEAST_SHARE, _LEAST_SHARE_IF_STEADY = 0.03, 0.3


def places(role: Role, references: Iterable[str]) -> Array:
    """The observed columns that names such as "flow" or "observation[2]" stand for."""
    where, found = spans(role.columns), set[int]()
    for text in references:
        reference = Reference.parse(text, role.columns)
        reference.field(role.columns, "observed field")
        span = np.arange(where[reference.name].start, where[reference.name].stop)
        shape = role.columns[reference.name].shape
        found.update(span[reference.elements(shape).ravel()] if reference.index else span)
    return np.array(sorted(found), np.int64)


def setpoints(role: Role) -> Array:
    """The columns that are declared as set points, but for those that are controlled themselves."""
    named = [each.setpoint for each in role.loops.values() if isinstance(each.setpoint, str)]
    return np.setdiff1d(places(role, named), places(role, role.loops))


def replayed_columns(
    data: Data, spec: Spec, replay: Collection[str], predict: Collection[str]
) -> Array:
    """What is named or declared is taken as that. For the rest, Granger's test decides: a column
    is predicted if the past of the actions, and of what they move, tells more of it than the past
    of all else does.
    """
    role, count = data.role, data.columns.observed
    limited = [
        each.of
        for each in spec.limits.values()
        if Reference.parse(each.of, role.columns).name in role.columns
    ]
    is_still = np.ptp(np.vstack([data.observed, data.following]), axis=0) == 0
    is_fixed = np.isin(np.arange(count), [*setpoints(role), *places(role, replay)]) | is_still
    is_moved = np.isin(np.arange(count), places(role, [*role.loops, *limited])) & ~is_fixed
    is_moved[places(role, predict)] = True

    histories = data.histories(most_lags(data, 16))
    inputs = features(histories, data.samples)
    is_steady = np.isclose(data.changes, np.median(data.changes, axis=0), atol=1e-5)
    is_steady = is_steady.mean(axis=0) >= _STEADY
    least = np.where(is_steady, _LEAST_SHARE_IF_STEADY, _LEAST_SHARE)
    whole = _unexplained(inputs, data.changes)
    while True:
        is_other = np.append(~is_moved, [False] * data.actions.shape[1] + [True])
        is_read = np.tile(is_other, 1 + histories.shape[1])
        partial = _unexplained(inputs[:, is_read], data.changes)
        added, free = (~is_read).sum(), max(1, len(data) - len(is_read))
        gain = (partial - whole).clip(0) / whole
        is_clear = fdtrc(added, free, gain * free / added) < _SIGNIFICANCE
        is_new = is_clear & (1 - whole / partial > least) & ~is_moved & ~is_fixed
        if not is_new.any():
            break
        is_moved |= is_new
    if not is_moved.any():  # as in a closed loop without excitation
        is_moved = ~is_fixed & (~is_steady | is_steady[~is_fixed].all())
    if not is_moved.any() and not replay:  # the actions bear on the reward alone
        is_moved[0] = True
    for span in spans(role.columns).values():
        if data.columns.kind[span.start] == Kind.ALTERNATIVE:
            is_moved[span] = is_moved[span].any()
    return np.asarray(~is_moved)


def _unexplained(inputs: Array, targets: Array) -> Array:
    errors = targets - inputs @ least_squares(inputs, targets, np.ones(len(inputs)), 1e-9)
    return np.asarray(np.mean(errors**2, axis=0) + 1e-10)
