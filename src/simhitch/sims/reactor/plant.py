"""The plant's figures and equations, in kmol, m, min, kJ and °C."""

import math
from typing import Any

import numpy as np

STEP = 0.1
INFLOW = 0.1
AREA = math.pi * 0.219**2
LOG_RATE_CONSTANT = math.log(7.2e10)
ACTIVATION = 8750.0  # E/R, in kelvin
KELVIN = 273.15

_FEED_CONCENTRATION = 1.0
_FEED_TEMPERATURE = 76.85
_HEAT_CAPACITY = 1000 * 0.239  # of a cubic metre
_HEATING = 5e4 / _HEAT_CAPACITY
_COOLING = 2 * 54.94 / (0.219 * _HEAT_CAPACITY)

# A state is (cA, T, h), and an action is (Tc, qout).
LOWEST = np.array([1e-8, 1e-8, 1e-8])
HIGHEST = np.array([1.0, 100.0, 1.0])
STEADY = np.array([0.8778252, 51.34660837, 0.659])
START_SPREAD = 0.3
"""A random start lies within this share of the steady state."""
LOWEST_ACTION = np.array([15.0, 0.05])
HIGHEST_ACTION = np.array([35.0, 0.2])
STEADY_ACTION = np.array([26.85, 0.1])


def balances(
    concentration: Any, temperature: Any, level: Any, coolant: Any, rate_constant: Any
) -> tuple[Any, Any]:
    """dcA/dt and dT/dt. Both Numba and CasADi trace this one function."""
    dilution = INFLOW / (AREA * level + 1e-8)
    reaction = rate_constant * concentration
    return (
        dilution * (_FEED_CONCENTRATION - concentration) - reaction,
        dilution * (_FEED_TEMPERATURE - temperature)
        + _HEATING * reaction
        + _COOLING * (coolant - temperature),
    )
