"""SMPL's model-predictive controller, on CasADi."""

from typing import Any

import numpy as np

from simhitch.contract import Array, Controller, InputError, Rows, Values
from simhitch.loading.extras import needs
from simhitch.loading.user_code import check_count
from simhitch.sims.reactor import plant

with needs("mpc", "the mpc baseline"):
    import casadi

_DEGREE = 3
_STEP_WIDTH = 2 + 3 * (_DEGREE + 1)  # an action, the collocation points and the step's end


class Mpc(Controller):
    """Minimises the weighted squared distance from the steady state, in physical units, over
    `horizon` steps. Actions are bounded and states are not.

    A weight is one number, or one for each of (cA, T, h) or of (Tc, qout).
    """

    def __init__(self, horizon: int, weights: Any, action_weights: Any) -> None:
        self._horizon = check_count("horizon", horizon, most=1000)
        self._solver = _solver(
            self._horizon,
            _weights("weights", weights, 3),
            _weights("action_weights", action_weights, 2),
        )
        free = np.full(_STEP_WIDTH - 2, np.inf)
        self._bounds = {
            "lbx": np.tile([*plant.LOWEST_ACTION, *-free], self._horizon),
            "ubx": np.tile([*plant.HIGHEST_ACTION, *free], self._horizon),
        }
        self._plans: dict[int, Array] = {}

    def begin(self, worlds: Array, seeds: Array) -> None:
        for world in worlds.tolist():
            self._plans.pop(world, None)

    def act(self, role: str, rows: Rows) -> Values:
        states = np.column_stack([rows.observation[name] for name in ("cA", "T", "h")])
        asked = zip(rows.world.tolist(), states, strict=True)
        coolant, outflow = np.transpose([self._first_action(*each) for each in asked])
        return {"Tc": coolant, "qout": outflow}

    def _first_action(self, world: int, state: Array) -> Array:
        """Starts from the last step's plan, moved on by one step."""
        steady = np.tile([*plant.STEADY_ACTION, *np.tile(plant.STEADY, _DEGREE + 1)], self._horizon)
        guess = self._plans.pop(world, steady)
        plan: Array = self._solver(x0=guess, p=state, lbg=0, ubg=0, **self._bounds)["x"].full()[
            :, 0
        ]
        if self._solver.stats()["success"]:
            self._plans[world] = np.concatenate([plan[_STEP_WIDTH:], plan[-_STEP_WIDTH:]])
        return plan[:2]


def _solver(horizon: int, weights: Array, action_weights: Array) -> Any:
    slopes, ends, _ = casadi.collocation_coeff(casadi.collocation_points(_DEGREE, "legendre"))
    state = start = casadi.SX.sym("start", 3)
    unknowns, gaps, cost = [], [], 0
    for _ in range(horizon):
        step = casadi.SX.sym("step", _STEP_WIDTH)
        action, inside, end = step[:2], casadi.reshape(step[2:-3], 3, _DEGREE), step[-3:]
        points = casadi.horzcat(state, inside)
        due = casadi.horzcat(*(_slope(inside[:, point], action) for point in range(_DEGREE)))
        gaps += [casadi.vec(points @ slopes - plant.STEP * due), points @ ends - end]
        cost += casadi.dot(weights, (end - plant.STEADY) ** 2)
        cost += casadi.dot(action_weights, (action - plant.STEADY_ACTION) ** 2)
        unknowns.append(step)
        state = end
    problem = {"x": casadi.vertcat(*unknowns), "p": start, "f": cost, "g": casadi.vertcat(*gaps)}
    quiet = {"print_time": False, "show_eval_warnings": False}
    return casadi.nlpsol(
        "mpc", "ipopt", problem, quiet | {"ipopt": {"print_level": 0, "sb": "yes"}}
    )


def _slope(state: Any, action: Any) -> Any:
    rate_constant = casadi.exp(
        plant.LOG_RATE_CONSTANT - plant.ACTIVATION / (state[1] + plant.KELVIN)
    )
    balances = plant.balances(state[0], state[1], state[2], action[0], rate_constant)
    return casadi.vertcat(*balances, (plant.INFLOW - action[1]) / plant.AREA)


def _weights(name: str, given: Any, count: int) -> Array:
    try:
        weights = np.broadcast_to(np.asarray(given, float), count)
        if np.isfinite(weights).all() and (weights >= 0).all():
            return weights.copy()
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be one number or {count}, none negative, not {given!r}")
