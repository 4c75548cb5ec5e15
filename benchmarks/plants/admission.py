"""Which calls to admit to ten servers, when a call is worth 1, 2, 4 or 8.

The problem is Example 10.2 of Sutton and Barto (2018). The reference is the optimum, by relative
value iteration.
"""

import gymnasium as gym
import numpy as np
from scipy.stats import binom

SERVERS, FREES, WORTH = 10, 0.06, np.array([1, 2, 4, 8])


class Env(gym.Env):
    """Observed: the free servers, and the call's worth. Action 1 admits it."""

    observation_space = gym.spaces.Box(0, np.float32([SERVERS, 8]))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free, self.steps = int(self.np_random.integers(SERVERS + 1)), 0
        return self.observe(), {}

    def step(self, action):
        admitted = bool(action and self.free)
        reward = float(admitted * self.worth)
        self.free -= admitted
        self.free += int(self.np_random.binomial(SERVERS - self.free, FREES))
        self.steps += 1
        return self.observe(), reward, False, self.steps == 400, {}

    def observe(self):
        self.worth = 2 ** int(4 * self.np_random.random())
        return np.float32([self.free, self.worth])


FREE = np.arange(SERVERS + 1)
MOVES = binom.pmf(FREE - FREE[:, None], SERVERS - FREE[:, None], FREES)
AFTER = np.zeros(SERVERS + 1)  # the value of the servers that a decision leaves free
for _ in range(2000):
    PRICE = np.diff(AFTER, prepend=-np.inf)
    AFTER = MOVES @ (AFTER + np.maximum(WORTH - PRICE[:, None], 0).mean(axis=1))
    AFTER -= AFTER[0]


class Reference:
    def __call__(self, observation):
        return int(observation[1] > PRICE[int(observation[0])])
