"""From steps to a twin."""

import dataclasses

import numpy as np
from threadpoolctl import threadpool_limits

from simhitch.contract import Array, InputError, Reference, Spec
from simhitch.contract.errors import say_mended
from simhitch.fitting.causes import replayed_columns
from simhitch.fitting.data import Data, Known
from simhitch.fitting.dynamics import fit_dynamics
from simhitch.fitting.linear import deviations
from simhitch.fitting.outcomes import fit_outcomes
from simhitch.jax_setup import start_jax
from simhitch.twin.columns import labels
from simhitch.twin.coverage import Coverage
from simhitch.twin.twin import Replay, Twin, spreads

_TRAINED_IN = 4
_MOST_STARTS = 1000
_STILL_APT = "gamma", "hidden", "memory"  # of the training settings of the original


def fit_twin(spec: Spec, data: Data, known: Known, seed: int) -> Twin:
    """`spec` is the original's, with the horizon that the twin is to have."""
    start_jax()
    with threadpool_limits(1, "blas"):  # more only spin, on matrices so small
        return _fit(spec, data, known, seed)


def _fit(spec: Spec, data: Data, known: Known, seed: int) -> Twin:
    replayed = replayed_columns(data, spec, known.replay, known.predict)
    if replayed.all():
        raise InputError("no observed field is left to predict: each is replayed, or never moved")
    columns = dataclasses.replace(data.columns, replayed=replayed)
    dynamics = fit_dynamics(data, columns, seed)
    linear = dynamics.linear
    learns_reward = "reward" not in known.formulas and not known.tracking
    outcomes = fit_outcomes(
        data, linear.features, learns_reward, "terminated" not in known.formulas, seed
    )
    disagreement = spreads(columns, dynamics.models[:_TRAINED_IN](linear.features))
    least = np.where(columns.is_discrete, 0.1, deviations(linear.errors))
    names = np.array(labels(data.role.columns))
    is_episodic = data.terminated.any()  # so that a step's reward says little of an episode's
    about = {
        "steps": len(data),
        "reward_per_step": float(data.rewards.mean()),
        "mean_return": float(data.rewards.sum() / data.begins.sum()) if is_episodic else None,
        "reward_error": float(np.sqrt(np.mean(outcomes.errors**2))) if learns_reward else None,
        "lags": linear.lags,
        "replayed": names[replayed].tolist(),
        "linear": names[columns.predicted[~dynamics.is_nonlinear]].tolist(),
        "nonlinear": names[columns.predicted[dynamics.is_nonlinear]].tolist(),
    }
    return Twin(
        _twin_spec(spec),
        columns,
        dynamics.models,
        outcomes.models,
        outcomes.outcome,
        Coverage.of(linear.features, linear.is_read, disagreement, least),
        _replay(data, linear.histories, dynamics.residuals, spec.horizon or 1),
        _TRAINED_IN,
        known.formulas,
        known.tracking,
        about,
    )


def _twin_spec(spec: Spec) -> Spec:
    """Without what only the original knows."""
    (role,) = spec.roles.values()
    fields, limits = {**role.columns, **role.action}, {}
    for name, limit in spec.limits.items():
        if Reference.parse(limit.of, fields).name in fields:
            limits[name] = limit
        else:
            say_mended(f"the twin leaves out the limit {name!r}, since {limit.of} is not observed")
    return Spec(
        f"twin of {spec.name}",
        spec.roles,
        agents=spec.agents,
        horizon=spec.horizon,
        training={name: each for name, each in spec.training.items() if name in _STILL_APT},
        sample_time=spec.sample_time,
        limits=limits,
    )


def _replay(data: Data, histories: Array, residuals: Array, horizon: int) -> Replay:
    """An episode starts where a stretch does, or wherever a whole episode of it is left."""
    steps = np.flatnonzero(data.begins | (data.left >= horizon))
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STARTS)).astype(np.int64)]
    ends = np.flatnonzero(data.left == 1)
    observed = data.samples[:, : data.columns.observed]
    observed = np.insert(observed, ends + 1, data.targets[ends], axis=0)
    first = steps + data.stretch[steps]
    return Replay(observed, first, first + data.left[steps], histories[steps], steps, residuals)
