"""Exploration noise, so that a dataset also shows what happens near a controller's path."""

import math

import numpy as np

from simhitch.contract import Array, Choice, Controller, Integer, Rows, Simulator, Values
from simhitch.controllers.basic import RandomController
from simhitch.encoding.checks import checked_actions
from simhitch.encoding.codec import ActionCodec
from simhitch.randomness.seeds import Draws


class Noisy(Controller):
    """Adds Gaussian noise of `noise` times each number's half-range. With probability `noise`, a
    Choice is made at random among the allowed alternatives.
    """

    def __init__(self, inner: Controller, simulator: Simulator, noise: float) -> None:
        self._inner = inner
        self._noise = noise
        self._roles = simulator.spec.roles
        self._draws = Draws(simulator.worlds, purpose=11)
        self._chance = RandomController(simulator, purpose=12)
        self._scales = {
            role: ActionCodec(each.action).scaling for role, each in self._roles.items()
        }

    def begin(self, worlds: Array, seeds: Array) -> None:
        for each in (self._inner, self._draws, self._chance):
            each.begin(worlds, seeds)

    def act(self, role: str, rows: Rows) -> Values:
        from scipy.special import ndtri

        fields, scales = self._roles[role].action, self._scales[role]
        actions = checked_actions(fields, self._inner.act(role, rows), rows.world)
        at_random = self._chance.act(role, rows) if len(scales) < len(fields) else {}
        for name, field in fields.items():
            draws = self._draws.uniform(rows, math.prod(field.shape)).reshape(actions[name].shape)
            if isinstance(field, Choice):
                actions[name] = np.where(draws < self._noise, at_random[name], actions[name])
            else:
                moved = actions[name] + self._noise * scales[name].scale * ndtri(draws)
                actions[name] = (np.rint(moved) if isinstance(field, Integer) else moved).clip(
                    *field.bounds
                )
        return actions
