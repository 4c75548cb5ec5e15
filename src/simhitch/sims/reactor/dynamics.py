"""One step of many reactors: adaptive Dormand-Prince 5(4) on cA and T, the level in closed form.

A step that stays in bounds takes about two attempts, and a runaway takes dozens. So all unfinished
reactors make one attempt together, in a loop that the compiler turns into vector instructions, and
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
_CA, _T, _LEVEL, _RISE, _COOLANT, _LEFT, _SPAN, _ROWS = range(8)
_LANES = 8


@compiled
def advance(
    state: Array, coolant: Array, outflow: Array, tolerance: float, runaway: float
) -> Array:
    """The next states, as rows cA, T and h.

    A tank that runs dry keeps its cA and T. One that passes the `runaway` temperature stops there.
    """
    after = state.copy()
    work = np.ones((_ROWS, len(coolant) + _LANES))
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
        # The columns past `count` are idle, and spare the loop its slow, scalar remainder.
        _attempt(work, count + -count % _LANES, tolerance)
        column = 0
        while column < count:
            if work[_LEFT, column] > 0 and work[_T, column] < runaway:
                column += 1
                continue
            after[0, reactors[column]] = work[_CA, column]
            after[1, reactors[column]] = work[_T, column]
            count -= 1
            reactors[column] = reactors[count]
            for row in range(_ROWS):
                work[row, column] = work[row, count]
    return after


@compiled
def _attempt(work: Array, count: int, tolerance: float) -> None:
    """Tries each reactor's span, keeps the result if it is accurate, and sets the next span."""
    concentration, temperature, level, rise = work[_CA], work[_T], work[_LEVEL], work[_RISE]
    coolant, left, spans = work[_COOLANT], work[_LEFT], work[_SPAN]
    for i in range(count):
        # cA and T travel as one complex number, so that each stage is written once.
        x, span = complex(concentration[i], temperature[i]), min(spans[i], left[i])
        held = span, level[i], rise[i] * span, coolant[i]
        k1 = _change(x, 0.0, held)
        k2 = _change(x + k1 * (1 / 5), 1 / 5, held)
        k3 = _change(x + k1 * (3 / 40) + k2 * (9 / 40), 3 / 10, held)
        k4 = _change(x + k1 * (44 / 45) - k2 * (56 / 15) + k3 * (32 / 9), 4 / 5, held)
        x5 = x + k1 * (19372 / 6561) - k2 * (25360 / 2187) + k3 * (64448 / 6561) - k4 * (212 / 729)
        k5 = _change(x5, 8 / 9, held)
        x6 = x + k1 * (9017 / 3168) - k2 * (355 / 33) + k3 * (46732 / 5247) + k4 * (49 / 176)
        k6 = _change(x6 - k5 * (5103 / 18656), 1.0, held)
        end = x + k1 * (35 / 384) + k3 * (500 / 1113) + k4 * (125 / 192) - k5 * (2187 / 6784)
        end += k6 * (11 / 84)
        k7 = _change(end, 1.0, held)
        gap = k1 * (71 / 57600) - k3 * (71 / 16695) + k4 * (71 / 1920) - k5 * (17253 / 339200)
        gap += k6 * (22 / 525) - k7 * (1 / 40)

        error = abs(gap.real) / (1e-3 + abs(x.real)) + abs(gap.imag) / (1 + abs(x.imag))
        accurate = error <= tolerance
        concentration[i] = end.real if accurate else x.real
        temperature[i] = end.imag if accurate else x.imag
        level[i] += rise[i] * span if accurate else 0.0
        left[i] -= span if accurate else 0.0
        growth = 0.85 * np.sqrt(np.sqrt(tolerance / error))
        spans[i] = span * (min(growth, 4.0) if growth > 0.2 else 0.2)


@_inlined
def _change(x: complex, fraction: float, held: tuple[float, float, float, float]) -> complex:
    """The slope at a fraction of the span, times the span."""
    span, level, rise, coolant = held
    slopes = _balances(x.real, x.imag, level + rise * fraction, coolant, _rate_constant(x.imag))
    return complex(slopes[0] * span, slopes[1] * span)


@_inlined
def _rate_constant(temperature: float) -> float:
    """Arrhenius's law. A call of exp would stop vectorisation, so this is exp(y / 64) ** 64."""
    kelvin = min(max(temperature + KELVIN, 200.0), 1200.0)  # a rejected attempt can go anywhere
    y = (LOG_RATE_CONSTANT - ACTIVATION / kelvin) * (1 / 64)
    tail = 1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320)))
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * tail))))
    for _ in range(6):
        power *= power
    return power
