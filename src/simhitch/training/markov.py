"""Whether an observation says everything, or the past tells more of what comes next."""

from itertools import accumulate

import numpy as np

from simhitch.contract import Array, Spec
from simhitch.encoding.codec import ObservationCodec
from simhitch.stepping.ledger import Transitions
from simhitch.training.advantages import Trajectories
from simhitch.training.learner import part
from simhitch.training.memory import Lags, flat_codec, lag_chains

_FEATURES, _FOLDS = 200, 4
_RIDGES = np.logspace(-5, 1, 7)
_FEWEST_ROWS, _MOST_ROWS, _WIDEST = 256, 8192, 256
_GAIN = 0.04  # in predicting a change, as a share of the change
# Other agents and random events always leave a trace in the past, which seldom helps to act.
_GAIN_AMONG_OTHERS = 0.5


def is_alone(spec: Spec) -> bool:
    return spec.agent_count == 1 and spec.simultaneous


def useful_lags(spec: Spec, role: str, batch: Transitions, repeats: int = 1) -> Lags:
    """The chain of lags, if any, that improves a prediction of the reward or of a next change.

    The batch is as `play` remembers it. Each `repeats` of its episodes share their luck.
    """
    fields, memo = spec.roles[role], batch.memo
    codec = flat_codec(fields, {})
    if len(batch.outcome) < _FEWEST_ROWS or not 0 < codec.width <= _WIDEST:
        return ()
    now = codec.encode(part("observation", memo, "."))
    acted = ObservationCodec(fields.action).encode(part("action", memo, "."))
    changes = np.column_stack([codec.encode(batch.outcome.observation) - now, batch.outcome.reward])
    trajectories, rows, rng = Trajectories.of(batch), slice(_MOST_ROWS), np.random.default_rng(0)
    present, changes = _standardised(np.hstack([now, acted])), _standardised(changes[rows])
    folds = ((memo["episode"] // repeats + trajectories.steps() // 16) % _FOLDS)[rows]
    directions = rng.standard_normal((present.shape[1], _FEATURES)) / np.sqrt(present.shape[1])
    features = np.tanh(present[rows] @ directions + rng.standard_normal(_FEATURES))
    errors = _unexplained(np.hstack([present[rows], features]), changes, folds)

    # A reward often charges for moving.
    moves = np.abs(present - trajectories.lagged(present, 1))[:, codec.width :]
    needed = (_GAIN if is_alone(spec) else _GAIN_AMONG_OTHERS) * np.abs(changes).mean(axis=0) + 1e-9
    best: Lags = ()
    least = np.abs(errors).mean(axis=0)
    for chain in lag_chains(fields):
        past = np.hstack(
            [*accumulate(chain, trajectories.lagged, initial=present), moves, moves**2]
        )
        left = np.abs(_unexplained(past[rows], errors, folds)).mean(axis=0)
        if np.any(least - left > needed):
            best, least = chain, np.minimum(least, left)
    return best


def _unexplained(x: Array, y: Array, folds: Array) -> Array:
    """The errors of ridge regressions, each from a fit to the other folds. Each column of `y` gets
    the penalty that serves it best.
    """
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    errors, xx, xy = np.repeat(y[None], len(_RIDGES), axis=0), x.T @ x, x.T @ y
    for rows in (folds == fold for fold in range(_FOLDS)):
        sizes, axes = np.linalg.eigh(xx - x[rows].T @ x[rows])
        projected = axes.T @ (xy - x[rows].T @ y[rows])
        weights = axes @ (projected / (sizes[:, None] + len(x) * _RIDGES[:, None, None]))
        errors[:, rows] -= x[rows] @ weights
    best = np.abs(errors).mean(axis=1).argmin(axis=0)
    return errors[best, :, np.arange(y.shape[1])].T


def _standardised(x: Array) -> Array:
    deviation = x.std(axis=0, dtype=float)
    standardised: Array = (x - x.mean(axis=0, dtype=float)) / np.where(deviation, deviation, 1)
    return standardised
