"""The two simple controllers of SMPL's experiments."""

import numpy as np

from simhitch.contract import Controller, Rows, Values
from simhitch.sims.reactor.plant import STEADY, STEADY_ACTION


class Steady(Controller):
    """Always the action that holds the steady state."""

    def act(self, role: str, rows: Rows) -> Values:
        coolant, outflow = STEADY_ACTION
        return {"Tc": np.full(len(rows), coolant), "qout": np.full(len(rows), outflow)}


class Pid(Controller):
    """SMPL's "PID": proportional only, and blind to the temperature."""

    def act(self, role: str, rows: Rows) -> Values:
        (coolant, outflow), (concentration, _, level) = STEADY_ACTION, STEADY
        return {
            "Tc": coolant + 100 * (rows.observation["cA"] - concentration),
            "qout": outflow + 0.5 * (rows.observation["h"] - level),
        }
