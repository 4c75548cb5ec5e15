"""Small single-agent environments, each with one thing that makes it awkward."""

import os
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

import simhitch
from simhitch import Choice, Real, Set, control, observed


class Counter(gymnasium.Env):
    """Observes its step number. Action 1 terminates; otherwise it is cut off at step 3."""

    observation_space = spaces.Box(0, 10, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), 1.0, bool(action), self.count == 3, {}


class Nested(gymnasium.Env):
    """Every kind of space. It observes the action that it was given."""

    def __init__(self):
        self.action_space = spaces.Dict(
            gear=spaces.Discrete(3, start=-1),
            rest=spaces.Tuple(
                [spaces.Box(15, 35, (2,)), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]
            ),
        )
        picture = spaces.Box(0, 255, (6, 6, 1), np.uint8)
        self.observation_space = spaces.Dict(echo=self.action_space, picture=picture)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space.seed(int(self.np_random.integers(2**31)))
        self.count = 0
        return self.observe(self.action_space.sample()), {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        return self.observe(action), float(action["gear"]), False, self.count == 5, {}

    def observe(self, action):
        return {"echo": action, "picture": self.np_random.integers(256, size=(6, 6, 1), dtype="u1")}


class Doors(gymnasium.Env):
    """One door is locked, and must never be tried. The highest open one pays."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(locked=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert action != self.locked
        self.count += 1
        reward = float(action == (1 if self.locked == 2 else 2))
        return self.observe(), reward, False, self.count == 10, {}

    def observe(self):
        self.locked = int(self.np_random.integers(3))
        return {"locked": self.locked, "action_mask": np.int8(np.arange(3) != self.locked)}


class Thermostat(simhitch.Model):
    """Pays for a setting that equals the wish, far from -1 to 1."""

    wish = observed(15, 35, unit="degC")
    setting = control(15, 35, unit="degC")
    horizon = 10

    def start(self, rng):
        self.wish = rng.uniform(15, 35)

    def advance(self, rng):
        self.miss, self.wish = abs(self.setting - self.wish), rng.uniform(15, 35)

    def reward(self):
        return -self.miss


class Parcels(simhitch.Model):
    """Pays for telling whether any parcel is heavy."""

    parcels = observed(Set({"weight": Real(0, 1), "kind": Choice(2)}, most=4))
    alarm = control(Choice(2))
    horizon = 10

    def start(self, rng):
        count = rng.integers(5)
        self.parcels = [{"weight": rng.random(), "kind": rng.integers(2)} for _ in range(count)]

    def advance(self, rng):
        self.right = self.alarm == any(each["weight"] > 0.7 for each in self.parcels)
        self.start(rng)

    def reward(self):
        return float(self.right)


class Unreliable(CartPoleEnv):
    """CartPole that goes wrong at its third step, in one episode out of `every`."""

    def __init__(self, how="raise", every=50):
        super().__init__()
        self.how, self.every = how, every

    def reset(self, *, seed=None, options=None):
        self.count, self.doomed = 0, seed % self.every == 0
        self.way = (
            self.how if isinstance(self.how, str) else self.how[seed // self.every % len(self.how)]
        )
        return super().reset(seed=seed)

    def step(self, action):
        self.count += 1
        observation, reward, terminated, _, info = super().step(action)
        match self.way if self.doomed and self.count == 3 else None:
            case "raise":
                raise RuntimeError("the pole snapped")
            case "segfault":
                signal.raise_signal(signal.SIGSEGV)
            case "exit":
                os._exit(3)
            case "hang":
                time.sleep(3600)
            case "nan observation":
                observation[1] = np.nan
            case "nan reward":
                reward = np.nan
            case "long":
                observation = np.append(observation, 0)
            case "short":
                observation = observation[:1]
        return observation, reward, terminated, self.count == 500, info
