"""A battery that buys and sells power at a price with a daily swing and noise, for a week by the
hour.

The reference is the optimum, by dynamic programming on a grid.
"""

import math
from functools import cache

import gymnasium as gym
import numpy as np
from scipy.stats import norm

CAPACITY, MOST_POWER, EFFICIENCY = 4000.0, 1000.0, 0.92  # kWh, kW, each way
PERSISTENCE, NOISE = 0.8, 0.012  # of the price's deviation


def usual_price(hour):
    return 0.1 - 0.04 * math.cos(2 * math.pi * (hour - 5) / 24)


def bought(stored):
    return np.maximum(stored / EFFICIENCY, stored * EFFICIENCY)


class Env(gym.Env):
    """Observed: the charge, the price and the hour."""

    observation_space = gym.spaces.Box(np.float32([0, -1, 0]), np.float32([CAPACITY, 1, 24]))
    action_space = gym.spaces.Box(-MOST_POWER, MOST_POWER, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.charge, self.deviation, self.steps = self.np_random.uniform(0, CAPACITY), 0.0, 0
        return self.observe(), {}

    def step(self, action):
        power = min(max(float(action[0]), -MOST_POWER), MOST_POWER)
        stored = min(max(power, -self.charge), CAPACITY - self.charge)
        reward = -self.price * float(bought(stored))
        self.charge += stored
        self.deviation = PERSISTENCE * self.deviation + NOISE * self.np_random.standard_normal()
        self.steps += 1
        return self.observe(), reward, False, self.steps == 168, {}

    def observe(self):
        self.price = usual_price(self.steps % 24) + self.deviation
        return np.float32([self.charge, self.price, self.steps % 24])


CHARGES, DEVIATIONS = np.linspace(0, CAPACITY, 17), np.linspace(-0.08, 0.08, 65)


@cache
def decisions():
    """[hour, deviation, charge], for a day that others follow."""
    moves = norm.pdf(DEVIATIONS, PERSISTENCE * DEVIATIONS[:, None], NOISE)
    moves /= moves.sum(axis=1, keepdims=True)
    stored = CHARGES - CHARGES[:, None]
    to_go, table = np.zeros((65, 17)), np.zeros((24, 65, 17))
    for step in reversed(range(4 * 24)):
        prices = usual_price(step % 24) + DEVIATIONS[:, None, None]
        worth = (moves @ to_go)[:, None] - prices * bought(stored)
        worth = np.where(abs(stored) <= MOST_POWER, worth, -np.inf)
        to_go, table[step % 24] = worth.max(axis=2), CHARGES[worth.argmax(axis=2)]
    return table


class Reference:
    def __call__(self, observation):
        charge, price, hour = observation.tolist()
        deviation = abs(DEVIATIONS - price + usual_price(hour)).argmin()
        wanted = decisions()[round(hour), deviation, abs(CHARGES - charge).argmin()]
        return np.float32([np.clip(wanted - charge, -MOST_POWER, MOST_POWER)])
