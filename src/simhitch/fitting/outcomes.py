"""Fits the models of a step's reward, and of whether it ends the episode."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from simhitch.contract import Array
from simhitch.fitting.data import MODELS, Data
from simhitch.fitting.linear import held_out, least_squares, resampled
from simhitch.fitting.networks import Weights, Whitening, ensemble, forward, train_networks
from simhitch.twin.costs import Term, cost_terms, operands, outcome_inputs
from simhitch.twin.ensemble import Ensemble
from simhitch.twin.twin import Outcome

_MOST_TERMS = 40
_MOST_CELLS = 4_000_000  # of the table of candidates
_WORTHWHILE = 0.95  # of the squared error, for a network to be kept
_EXACT = 1e-6  # of the reward's variance
_NEVER = -100.0  # log-odds
_LOG_ODDS = 4.0  # for a unit of a network's output


@dataclass(frozen=True)
class Outcomes:
    outcome: Outcome
    models: Ensemble
    errors: Array
    """Of each step's reward, by the model that was not fitted to it."""


def fit_outcomes(data: Data, features: Array, rewards: bool, endings: bool, seed: int) -> Outcomes:
    """`rewards` and `endings` say which of the two must be learned."""
    one, columns = data.samples.shape[1] - 1, data.columns
    terms, chosen = np.zeros((0, 3), np.int64), np.array([one])
    if rewards:
        terms, chosen = _select(data, features, one, seed)
    inputs = outcome_inputs(columns, terms, features, data.targets)
    sizes = np.sqrt(np.mean(inputs[:, chosen] ** 2, axis=0))
    linear = np.zeros((MODELS, inputs.shape[1], 2))
    linear[:, chosen, 0] = [
        least_squares(inputs[:, chosen] / sizes, data.rewards, each, 1e-10) / sizes
        for each in resampled(data, seed)
    ]
    endings = endings and bool(data.terminated.any())
    share = (data.terminated.sum() + 0.5) / (len(data) + 1)
    linear[:, one, 1] = np.log(share / (1 - share)) if endings else _NEVER
    errors = data.rewards - held_out(data, inputs, linear)[:, 0]
    rewards = rewards and np.mean(errors**2) > _EXACT * data.rewards.var() > 0
    shapes = (inputs.shape[1], 0), (0, 0), (0,), (0, 2)
    models = Ensemble(linear, *(np.zeros((MODELS, *each), np.float32) for each in shapes))

    if rewards or endings:
        is_read = np.arange(inputs.shape[1]) <= 2 * one + 1  # this sample and the last
        is_read[chosen] = is_read[features.shape[1] :] = True
        whitening = Whitening.of(inputs, is_read, np.arange(len(is_read)) >= features.shape[1])
        whitened, scales = whitening(inputs), np.array([errors.std() or 1.0, _LOG_ODDS])
        learned = np.array([rewards, endings], float)

        def constants(model: int) -> tuple[Array, ...]:
            rest = (data.rewards - inputs @ linear[model, :, 0]) / scales[0]
            return whitened, rest, data.terminated, linear[model, one, 1], learned

        weights = train_networks(data, _loss, constants, (whitened.shape[1], 2), seed)
        corrected = ensemble(linear, weights, whitening, one, scales * learned, scales * learned)
        left = data.rewards - corrected(inputs)[data.fold, np.arange(len(data)), 0]
        learned[0] = np.mean(left**2) < _WORTHWHILE * np.mean(errors**2)
        if learned.any():
            models = ensemble(linear, weights, whitening, one, scales * learned, scales * learned)
            errors = left if learned[0] else errors
    spread = np.abs(data.rewards - np.median(data.rewards)).mean() or abs(data.rewards[0]) or 1.0
    return Outcomes(Outcome(terms, np.array(data.rewards.max()), np.array(spread)), models, errors)


def _select(data: Data, features: Array, one: int, seed: int) -> tuple[Array, Array]:
    """Forward selection among the features and all cost terms, for as long as each earns its place.

    It gives the terms, and the places of all that was chosen among the `outcome_inputs`.
    """
    standard, physical = operands(data.columns, features, data.targets)
    first, second = np.triu_indices(standard.shape[1])
    low, high = physical.min(axis=0), physical.max(axis=0)
    overlap = (low[first] < high[second]) & (low[second] < high[first]) & (first != second)
    terms = np.vstack(
        [
            np.column_stack([np.full(len(first), kind), first, second])[overlap | (not kind)]
            for kind in Term
        ]
    )
    rows = np.random.default_rng(seed).permutation(len(data))[: _MOST_CELLS // len(terms)]
    plain = np.hstack([features[rows], data.targets[rows]])
    candidates = np.hstack([plain, cost_terms(terms, standard[rows], physical[rows])])
    candidates /= np.linalg.norm(candidates, axis=0) + 1e-300
    left, chosen = data.rewards[rows].copy(), [one]
    floor = _EXACT / 100 * len(rows) * left.var()
    # The extended Bayesian information criterion, as the share of the error that a term must cut.
    least = (np.log(len(rows)) + 2 * np.log(candidates.shape[1])) / len(rows)
    while len(chosen) < _MOST_TERMS:
        unit = candidates[:, chosen[-1]] / np.linalg.norm(candidates[:, chosen[-1]])
        left -= unit * (unit @ left)
        candidates -= np.outer(unit, unit @ candidates)
        gains = (left @ candidates) ** 2 / (np.einsum("ij,ij->j", candidates, candidates) + 1e-9)
        if gains.max() <= least * (left @ left) + floor:
            break
        chosen.append(int(gains.argmax()))
    places = np.sort(chosen)
    is_term = places >= plain.shape[1]
    terms = terms[places[is_term] - plain.shape[1]]
    return terms, np.append(places[~is_term], plain.shape[1] + np.arange(len(terms)))


def _loss(weights: Weights, given: Any, steps: Any) -> Any:
    """The reward's error is squared, so that a rare, dear event counts in full."""
    whitened, rewards, terminated, usual_log_odds, learned = given
    outputs, skipped = forward(weights, whitened[steps])
    reward, ending = (outputs + skipped).T
    log_odds = usual_log_odds + _LOG_ODDS * ending
    surprise = jax.nn.softplus(log_odds) - terminated[steps] * log_odds
    return learned[0] * (rewards[steps] - reward) ** 2 / 2 + learned[1] * surprise
