"""A silo that a belt fills ten steps late, while an unmeasured draw empties it.

The feeder is declared twenty times larger than the draw needs. The reference predicts the level
from what is on the belt, and estimates the draw; its two gains are tuned on this reward.
"""

import gymnasium as gym
import numpy as np

DELAY, MOST_FEED, NOISE = 10, 400.0, 0.5  # steps, kg a step, kg


class Env(gym.Env):
    observation_space = gym.spaces.Box(0, 1e5, (1,), np.float32)  # kg
    action_space = gym.spaces.Box(0, MOST_FEED, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.draw = self.np_random.uniform((450, 6), (550, 14)).tolist()
        self.belt, self.steps = [10.0] * DELAY, 0
        return self.observe(), {}

    def step(self, action):
        feed = min(max(float(action[0]), 0), MOST_FEED)
        self.level = max(self.level + self.belt.pop(0) - self.draw, 0)
        cost = abs(self.level - 500) + 0.3 * abs(feed - self.belt[-1])
        self.belt.append(feed)
        self.steps += 1
        if self.steps % 70 == 0:
            self.draw = self.np_random.uniform(6, 14)
        return self.observe(), -cost, False, self.steps == 210, {}

    def observe(self):
        return np.float32([max(self.level + NOISE * self.np_random.standard_normal(), 0)])


class Reference:
    def __init__(self, gain=0.35, trust=0.45):
        self.gain, self.trust = gain, trust
        self.belt, self.draw, self.expected = [10.0] * DELAY, 10.0, None

    def __call__(self, observation):
        level = float(observation[0])
        if self.expected is not None:
            self.draw += self.trust * (self.expected - level)
        ahead = level + sum(self.belt) - DELAY * self.draw
        feed = min(max(self.draw + self.gain * (500 - ahead), 0), MOST_FEED)
        self.expected = level + self.belt.pop(0) - self.draw
        self.belt.append(feed)
        return np.float32([feed])
