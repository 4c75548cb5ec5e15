"""A Gymnasium environment with two faults that raise nothing: simhitch check examples/tank.py"""

import gymnasium
import numpy as np


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 2, (1,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = self.np_random.uniform(0.5, 1.5), 0
        return np.float32([self.level]), {}

    def step(self, action):
        self.level = max(self.level + 0.1 * float(action[0]), 0)
        self.steps += 1
        return np.float32([self.level]), -abs(self.level - 1), self.steps == 50, False, {}
