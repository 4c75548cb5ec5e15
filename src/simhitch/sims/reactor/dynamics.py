"""One step of many reactors: adaptive Dormand-Prince 5(4) on cA and T, the level in closed form.

A step that stays in bounds takes one or two attempts, and a runaway takes dozens. So all unfinished
reactors make one attempt together, in loops that the compiler turns into vector instructions, and
the finished ones are dropped after each round.
"""

import numpy as np
from numba import njit

from simhitch.contract import Array
from simhitch.sims.reactor.plant import (
    ACTIVATION,
    AREA,
    INFLOW,
    KELVIN,
    LOG_RATE_CONSTANT,
    STEP,
    balances,
)

# Without fastmath, vector and scalar code round alike, so no result depends on the batch.
_inlined = njit(inline="always", error_model="numpy")
compiled = njit(cache=True, error_model="numpy")
_balances = _inlined(balances)

# The rows of the work table, which has a column for each unfinished reactor.
_CA, _T, _LEVEL, _RISE, _COOLANT, _LEFT, _SPAN, _TRIAL_CA, _TRIAL_T, _RATE, _ROWS = range(11)
_LANES = 8
_BLOCK = 128  # reactors at a time, so that their slopes stay in the fastest cache

# Dormand and Prince's tableau. The last stage's trial is the result.
_STAGES = 7
_FRACTIONS = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
    ]
)
_GAP_WEIGHTS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])


@compiled
def advance(
    state: Array, coolant: Array, outflow: Array, tolerance: float, runaway: float
) -> Array:
    """The next states, as rows cA, T and h.

    A tank that runs dry keeps its cA and T. One that passes the `runaway` temperature stops there.
    """
    after = state.copy()
    work = np.empty((_ROWS, len(coolant) + _LANES))
    slopes = np.empty((2, _STAGES, _BLOCK))
    reactors = np.empty(len(coolant), np.int64)
    count = 0
    for reactor in range(len(coolant)):
        rise = (INFLOW - outflow[reactor]) / AREA
        after[2, reactor] += rise * STEP
        if after[2, reactor] > 0:
            for row in (_CA, _T, _LEVEL):
                work[row, count] = state[row, reactor]
            work[_RISE, count], work[_COOLANT, count] = rise, coolant[reactor]
            work[_LEFT, count], work[_SPAN, count] = STEP, STEP
            reactors[count] = reactor
            count += 1
    while count:
        # The columns past `count` are idle, and spare the loops their slow, scalar remainders.
        work[: _SPAN + 1, count : count + _LANES] = 1
        for first in range(0, count, _BLOCK):
            _attempt(work, slopes, first, min(count + -count % _LANES - first, _BLOCK), tolerance)
        attempted, count = count, 0
        for column in range(attempted):
            if work[_LEFT, column] > 0 and work[_T, column] < runaway:
                reactors[count] = reactors[column]
                for row in range(_SPAN + 1):
                    work[row, count] = work[row, column]
                count += 1
            else:
                after[0, reactors[column]] = work[_CA, column]
                after[1, reactors[column]] = work[_T, column]
    return after


@compiled
def _attempt(work: Array, slopes: Array, first: int, count: int, tolerance: float) -> None:
    """For a block of reactors: tries each span, keeps an accurate result, and sets the next span.

    The loops are short, so that the processor can work on several reactors while each one waits
    for its last result.
    """
    concentration, temperature = work[_CA, first:], work[_T, first:]
    level, rise, coolant = work[_LEVEL, first:], work[_RISE, first:], work[_COOLANT, first:]
    left, spans = work[_LEFT, first:], work[_SPAN, first:]
    trial_ca, trial_t, rate = work[_TRIAL_CA], work[_TRIAL_T], work[_RATE]
    slopes_ca, slopes_t = slopes[_CA], slopes[_T]
    for stage, fraction in enumerate(_FRACTIONS):
        for i in range(count):
            trial_ca[i], trial_t[i] = concentration[i], temperature[i]
        for earlier in range(stage):
            weight = _WEIGHTS[stage, earlier]
            for i in range(count):
                trial_ca[i] += weight * spans[i] * slopes_ca[earlier, i]
                trial_t[i] += weight * spans[i] * slopes_t[earlier, i]
        for i in range(count):
            rate[i] = _rate_constant(trial_t[i])
        for i in range(count):
            height = level[i] + rise[i] * spans[i] * fraction
            change = _balances(trial_ca[i], trial_t[i], height, coolant[i], rate[i])
            slopes_ca[stage, i], slopes_t[stage, i] = change

    for i in range(count):
        span = spans[i]
        error = span * abs(_gap(slopes_ca, i)) / (1e-3 + abs(concentration[i]))
        error += span * abs(_gap(slopes_t, i)) / (1 + abs(temperature[i]))
        accurate = error <= tolerance
        concentration[i] = trial_ca[i] if accurate else concentration[i]
        temperature[i] = trial_t[i] if accurate else temperature[i]
        level[i] += rise[i] * span if accurate else 0.0
        left[i] -= span if accurate else 0.0
        growth = 0.85 * np.sqrt(np.sqrt(tolerance / error))
        spans[i] = min(span * (min(growth, 4.0) if growth > 0.2 else 0.2), left[i])


@_inlined
def _gap(slopes: Array, column: int) -> float:
    """Between the slopes of the fifth and the fourth order."""
    total = 0.0
    for stage in range(_STAGES):
        total += _GAP_WEIGHTS[stage] * slopes[stage, column]
    return total


@_inlined
def _rate_constant(temperature: float) -> float:
    """Arrhenius's law. A call of exp would stop vectorisation, so this is exp(y / 64) ** 64."""
    kelvin = min(max(temperature + KELVIN, 200.0), 1200.0)  # a rejected attempt can go anywhere
    y = (LOG_RATE_CONSTANT - ACTIVATION / kelvin) * (1 / 64)
    head = 1 + y * (1 + y * (1 / 2 + y * (1 / 6)))
    tail = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320))))
    power = head + y**4 * tail
    for _ in range(6):
        power *= power
    return power
