"""One sound environment, and faults in other guises than the corpus has."""

import os
import signal
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Kettle(gymnasium.Env):
    """Sound. Each subclass spoils one thing."""

    def __init__(self):
        self.observation_space = spaces.Dict(water=spaces.Box(-1, 1, (2,), np.float32))
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.count = self.np_random.uniform(-0.5, 0.5), 0
        return self.observe(), {}

    def step(self, action):
        self.heat = float(np.clip(self.heat + 0.1 * action[0], -1, 1))
        self.count += 1
        return self.observe(), -abs(self.heat), False, self.count == 20, {}

    def observe(self):
        return {"water": np.float32([self.heat, self.count / 20])}


class Reuses(Kettle):
    def observe(self):
        self.gauge = getattr(self, "gauge", np.zeros(2, np.float32))
        self.gauge[:] = super().observe()["water"]
        return {"water": self.gauge}


class Deaf(Kettle):
    def step(self, action):
        return super().step([0.1])


class Unseeded(Kettle):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(3)))


class Boils(Kettle):
    def observe(self):
        return {"water": super().observe()["water"] * np.float32([3, 1])}


class Dies(Kettle):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        print("{ not JSON")
        if self.count == 4:
            ways = {
                "segfault": lambda: signal.raise_signal(signal.SIGSEGV),
                "exit": lambda: sys.exit(1),
                "hard exit": lambda: os._exit(0),
                "hang": lambda: time.sleep(3600),
            }
            ways[self.how]()
        return super().step(action)


class Slow(Kettle):
    def step(self, action):
        time.sleep(0.05)
        return super().step(action)
