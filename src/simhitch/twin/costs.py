"""What a model of the reward reads: the history, and the terms that costs are usually made of."""

from enum import IntEnum

import numpy as np

from simhitch.contract import Array
from simhitch.twin.columns import Columns


class Term(IntEnum):
    PRODUCT = 0
    ABSOLUTE_DIFFERENCE = 1
    """Such as a tracking error, or a move. A difference is taken in physical units."""
    SQUARED_DIFFERENCE = 2


def operands(columns: Columns, features: Array, following: Array) -> tuple[Array, Array]:
    """The next observation, this one, the action, the last action and a 0: standard, physical."""
    width, observed = len(columns.center), columns.observed
    last_action = features[:, width + 1 + observed : 2 * width + 1]
    standard = np.hstack([following, features[:, :width], last_action, 0 * following[:, :1]])
    center, scale = (
        np.concatenate([each[:observed], each, each[observed:], [0]])
        for each in (columns.center, columns.scale)
    )
    return standard, standard * scale + center


def cost_terms(terms: Array, standard: Array, physical: Array) -> Array:
    """`terms` has a row for each: its `Term`, and the places of its two operands."""
    kind, first, second = terms.T
    difference = np.abs(physical[:, first] - physical[:, second])
    difference[:, kind == Term.SQUARED_DIFFERENCE] **= 2
    return np.where(kind == Term.PRODUCT, standard[:, first] * standard[:, second], difference)


def outcome_inputs(columns: Columns, terms: Array, features: Array, following: Array) -> Array:
    """What the models of the reward and the ending read."""
    costs = cost_terms(terms, *operands(columns, features, following))
    return np.hstack([features, following, costs])
