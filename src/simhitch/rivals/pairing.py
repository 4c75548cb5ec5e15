"""Which input controls which measurement, by Bristol's relative gain array."""

from collections.abc import Mapping, Sequence

import numpy as np

from simhitch.contract import Array
from simhitch.rivals.step_tests import StepTests, usable

_FORBIDDEN = 1e6
_POOR = 100  # the cost of a negative relative gain, with which integral action is unstable
_MOST_PAIRINGS = 3


def relative_gains(tests: StepTests, measured: Sequence[str]) -> Array:
    """A row for each measurement, and a column for each input. NaN where it has no effect.

    The gains are those at the end of the tests, so an integrator needs no special case.
    """
    gains = np.zeros((len(measured), len(tests.sizes)))
    for row, name in enumerate(measured):
        moves = [usable(tests.responses[each][name]) * size for each, size in tests.sizes.items()]
        largest = max((np.abs(each).max() for each in moves), default=0)
        if telling := [len(each) for each in moves if np.abs(each).max() > 0.1 * largest]:
            last = min(telling) - 1
            gains[row] = [each[min(last, len(each) - 1)] / tests.spreads[name] for each in moves]
    gains[np.abs(gains) < 1e-4 * np.abs(gains).max(axis=1, keepdims=True, initial=0)] = 0
    return np.where(gains == 0, np.nan, gains * np.linalg.pinv(gains).T)


def pairings(
    gains: Array, measured: Sequence[str], inputs: Sequence[str], given: Mapping[str, str]
) -> list[dict[str, str]]:
    """The one whose relative gains are nearest to 1, and then others that may serve as well.

    Each has the pairs that are `given`. What nothing moves, or no input is left for, has no loop.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        costs = np.where(gains > 0, np.minimum(np.abs(np.log(gains)), _POOR / 2), _POOR)
    costs[np.isnan(gains)] = _FORBIDDEN
    costs[[name in given for name in measured]] = _FORBIDDEN
    costs[:, [name in given.values() for name in inputs]] = _FORBIDDEN
    best = _cheapest(costs)
    found = [best]
    for cell in best:
        without = costs.copy()
        without[cell] = _FORBIDDEN
        other = _cheapest(without)
        if other not in found and len(other) == len(best) and all(gains[c] > 0.1 for c in other):
            found.append(other)
    chosen = [{measured[row]: inputs[at] for row, at in each} | dict(given) for each in found]
    return [{n: each[n] for n in measured if n in each} for each in chosen[:_MOST_PAIRINGS]]


def _cheapest(costs: Array) -> list[tuple[int, int]]:
    from scipy.optimize import linear_sum_assignment

    cells = zip(*linear_sum_assignment(costs), strict=True)
    return [cell for cell in cells if costs[cell] < _FORBIDDEN]
