"""Strip thickness, measured fifteen steps after the rolls that set it, under a drifting hardness.

The reference is a Smith predictor that knows the true model, with two gains tuned on this reward.
"""

import gymnasium as gym
import numpy as np

DELAY, LAG, NOISE = 15, 0.25, 2e-6  # steps, share a step, m


class Env(gym.Env):
    observation_space = gym.spaces.Box(0, 0.01, (2,), np.float32)  # thickness and set point, m
    action_space = gym.spaces.Box(1e-3, 3e-3, (1,), np.float32)  # the gap, m

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spring, self.target = self.np_random.uniform((1e-4, 2e-3), (4e-4, 2.5e-3)).tolist()
        self.gap, self.steps = 2e-3, 0
        self.strip = [self.gap + self.spring] * DELAY
        return self.observe(), {}

    def step(self, action):
        wanted = min(max(float(action[0]), 1e-3), 3e-3)
        moved = LAG * (wanted - self.gap)
        self.gap += moved
        self.spring += 4e-6 * self.np_random.standard_normal()
        self.strip = [*self.strip[1:], self.gap + self.spring]
        cost = 1e3 * (abs(self.strip[-1] - self.target) + 0.5 * abs(moved))
        self.steps += 1
        if self.steps % 80 == 0:
            self.target = self.np_random.uniform(2e-3, 2.5e-3)
        return self.observe(), -cost, False, self.steps == 240, {}

    def observe(self):
        return np.float32([self.strip[0] + NOISE * self.np_random.standard_normal(), self.target])


class Reference:
    def __init__(self, gain=4.0, trust=0.3):
        self.gain, self.trust, self.gaps, self.spring = gain, trust, [2e-3] * DELAY, None

    def __call__(self, observation):
        thickness, target = observation.tolist()
        spring = thickness - self.gaps[0]
        self.spring = spring if self.spring is None else self.spring
        self.spring += self.trust * (spring - self.spring)
        gap = self.gaps[-1]
        wanted = min(max(gap + self.gain * (target - self.spring - gap), 1e-3), 3e-3)
        self.gaps = [*self.gaps[1:], gap + LAG * (wanted - gap)]
        return np.float32([wanted])
