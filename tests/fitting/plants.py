"""Small plants whose true answers are known, and logs of them."""

import datetime

import gymnasium as gym
import numpy as np

from simhitch.contract import Real, Spec
from simhitch.fitting.data import Data

GAIN, POLE, DEAD_TIME, LOAD_GAIN = 0.5, 0.8, 3, -2.0

TASK = """
sample_time = "1 min"
horizon = 60

[observation]
"<b>heat" = { of = "TI101.PV", low = 0, high = 100, unit = "°C", setpoint = "target", scale = 10 }
target = { of = "TI101.SP", low = 0, high = 100, unit = "°C" }
load = { of = "FI102.PV", low = 0, high = 20 }

[action]
valve = { of = "TI101.OP", low = 0, high = 100, unit = "%", rate = 60 }

[limits]
hot = { of = "<b>heat", high = 70 }
"""
HEAT = "<b>heat"


def heater(steps, excitation=6.0, seed=0):
    """Rows of temperature, set point, load and valve, under a PI controller."""
    rng, rows = np.random.default_rng(seed), []
    heat, target, load, integral, pipe = 40.0, 40.0, 5.0, 50.0, [50.0] * DEAD_TIME
    for step in range(steps):
        if step % 40 == 39:
            target = rng.uniform(33, 47)
        load += 0.1 * (5 - load) + 0.4 * rng.standard_normal()
        measured = heat + 0.05 * rng.standard_normal()
        integral += 0.15 * (target - measured)
        valve = np.clip(integral + 0.7 * (target - measured) + excitation * rng.normal(), 0, 100)
        rows.append((measured, target, load, valve))
        *pipe, arriving = valve, *pipe
        heat += (1 - POLE) * (25 + GAIN * arriving + LOAD_GAIN * load - heat)
    return np.array(rows)


def historian_csv(rows):
    """With an outage, status words and a sentinel, as a European historian saves it."""
    start = datetime.datetime(2025, 1, 6)
    lines = [
        [f"{start + datetime.timedelta(minutes=n):%d.%m.%Y %H:%M}", *(f"{e:.2f}" for e in row)]
        for n, row in enumerate(rows)
    ]
    lines[200][1], lines[410][3], lines[411][4], lines[650][1] = "Bad", "I/O Timeout", "", "-9999"
    del lines[800:830]
    text = "\r\n".join(";".join([n, *(e.replace(".", ",") for e in rest)]) for n, *rest in lines)
    return f"Timestamp;TI101.PV;TI101.SP;FI102.PV;TI101.OP\r\n{text}\r\n"


def as_data(observed, actions, action=None):
    """One stretch, of a plant that declares nothing."""
    spec = Spec.single("p", {"y": Real(shape=observed.shape[1:])}, {"u": action or Real(0, 100)})
    count = len(observed) - 1
    steps = {
        "observation.y": observed[:-1],
        "next_observation.y": observed[1:],
        "action.u": actions[:-1],
        "reward": np.zeros(count),
        "terminated": np.zeros(count, bool),
        "episode": np.zeros(count, int),
        "time": np.arange(count),
    }
    return spec, Data.of(spec.roles["agent"], steps)


class Ledge(gym.Env):
    """A walk that ends beyond 1. The push acts as a sine, and 3 in 10 rests light a lamp."""

    observation_space = gym.spaces.Dict(
        place=gym.spaces.Box(-3, 3, (1,)), lamp=gym.spaces.Discrete(2), stock=gym.spaces.Box(0, 9)
    )
    action_space = gym.spaces.Dict(push=gym.spaces.Box(-1, 1, (1,)), rest=gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.lamp, self.stock, self.steps = self.np_random.uniform(-0.5, 0.5), 0, 4, 0
        return self.observe(), {}

    def step(self, action):
        push, rest = float(action["push"][0]), int(action["rest"])
        self.place += 0.3 * np.sin(3 * push) + 0.01 * self.np_random.standard_normal()
        self.lamp = int(rest and self.np_random.random() < 0.3)
        self.stock, self.steps = min(max(self.stock + 2 * rest - 1, 0), 9), self.steps + 1
        reward = -(self.place**2) - 0.5 * abs(push)
        return self.observe(), reward, abs(self.place) > 1, self.steps == 30, {}

    def observe(self):
        return {
            "place": np.float32([self.place]),
            "lamp": self.lamp,
            "stock": np.float32([self.stock]),
        }
