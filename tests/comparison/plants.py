"""Plants whose responses are known in closed form."""

import numpy as np
from scipy.linalg import expm

from simhitch import Real
from simhitch.contract import DECIDING, TRUNCATED, Limit, SampleTime, Spec
from simhitch.stepping.worlds import SingleAgentWorld, TimeStep


class Pair(SingleAgentWorld):
    """Two lags of `tau` seconds, whose set points step up and down. Sampled exactly."""

    TARGETS = np.array([[2.0, -1.0], [0.5, 3.0], [4.0, 1.0]])
    spec = Spec.single(
        "Pair",
        {"y": Real(-9, 9, shape=(2,), unit="m", setpoint="r"), "r": Real(-9, 9, shape=(2,))},
        {"u": Real(-9, 9, shape=(2,), unit="V")},
        start={"y": Real(-9, 9, shape=(2,), unit="m")},
        sample_time=SampleTime(0.25),
        limits={"ceiling": Limit("y[0]", high=5, chance=0.1)},
        batch=8,
    )

    def __init__(self, tau=2.0, gain=1.0, hold=120, spread=0.0):
        self.tau, self.gain, self.hold, self.spread = tau, gain, hold, spread

    def reset(self, seed, start):
        drawn = self.spread * np.random.default_rng(seed).uniform(-1, 1, 2)
        self.y, self.steps = np.array(start.get("y", drawn)), 0
        return self._report(0.0)

    def step(self, action):
        target, settled = self._target(), self.gain * action["u"]
        self.y = settled + (self.y - settled) * np.exp(-0.25 / self.tau)
        self.steps += 1
        return self._report(-np.abs(self.y - target).sum() if self.gain < 2.5 else np.nan)

    def _target(self):
        return self.TARGETS[self.steps // self.hold % 3]

    def _report(self, reward):
        status = TRUNCATED if self.steps == 3 * self.hold else DECIDING
        seen = {"y": self.y, "r": self._target()}
        return TimeStep(seen, reward, status, time=0.25 * self.steps)


def follow(observation):
    return observation["r"]


def overdo(observation):
    return 1.5 * observation["r"]


class Spring(SingleAgentWorld):
    """A second-order system of 1 rad/s with a constant set point. Sampled exactly."""

    spec = Spec.single(
        "Spring", {"x": Real(setpoint=3)}, {"u": Real(-9, 9)}, sample_time=SampleTime(0.05)
    )

    def __init__(self, damping=0.3):
        self.transition = expm(0.05 * np.array([[0, 1], [-1, -2 * damping]]))

    def reset(self, seed, start):
        self.state, self.steps = np.array([5.0, 0.0]), 0
        return TimeStep({"x": 5.0})

    def step(self, action):
        rest = np.array([action["u"], 0])
        self.state, self.steps = rest + self.transition @ (self.state - rest), self.steps + 1
        status = TRUNCATED if self.steps == 1000 else DECIDING
        return TimeStep({"x": self.state[0]}, 0.0, status, time=0.05 * self.steps)
