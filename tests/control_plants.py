"""Small batched plants whose best controllers are known."""

import numpy as np

import simhitch
from simhitch import control, limit, observed, sample_time, state, steps, uncertain


class Cooler(simhitch.Model, batched=True):
    """Reverse-acting: a gain of -0.5 K/%, a lag of 10 s and a dead time of 4 s."""

    dt = sample_time(2, "s")
    horizon = 40
    load = observed(45, 65, unit="K", signal=steps(every=30))
    target = observed(25, 35, unit="K", signal=steps(every=40))
    true_heat = state(unit="K")
    heat = observed(0, 100, unit="K", of="true_heat", delay=4, noise=0.02, setpoint="target")
    valve = control(0, 100, unit="%")

    def start(self, rng):
        self.true_heat = 30.0

    def advance(self, rng):
        rest = self.load - 0.5 * self.valve
        self.true_heat = rest + (self.true_heat - rest) * np.exp(-2 / 10)

    def reward(self):
        return -abs(self.true_heat - self.target)


class Tank(simhitch.Model, batched=True):
    """Integrating: 0.1 m a step for each unit of inflow, against an outflow that is not seen."""

    horizon = 40
    outflow = uncertain(2, 6)
    level = observed(0, 20, unit="m", setpoint=10)
    inflow = control(0, 10, rate=3)

    def start(self, rng):
        self.level = rng.uniform(9, 11)

    def advance(self, rng):
        self.level = np.clip(self.level + 0.1 * (self.inflow - self.outflow), 0, 20)

    def reward(self):
        return -abs(self.level - 10)


class Runaway(simhitch.Model, batched=True):
    """Unstable: left alone, it grows 250 times in an episode. Only a gain above 0.75 holds it."""

    horizon = 40
    x = observed(setpoint=0)
    u = control(-5, 5)

    def start(self, rng):
        self.x = rng.uniform(-1, 1)

    def advance(self, rng):
        self.x = 1.15 * self.x + 0.2 * self.u

    def reward(self):
        return -abs(self.x)


class Crossed(simhitch.Model, batched=True):
    """Each output follows the other's input most: the diagonal's relative gain is -1/3."""

    horizon = 20
    target = observed(-1, 1, shape=(2,), signal=steps(every=10))
    y = observed(-9, 9, shape=(2,), setpoint="target")
    u = control(-3, 3, shape=(2,))

    def start(self, rng):
        self.y = 0.0

    def advance(self, rng):
        self.y = self.y + 0.3 * (self.u @ [[0.5, 1], [1, 0.5]] - self.y)

    def reward(self):
        return -abs(self.y - self.target).sum(axis=1)


class Kiln(simhitch.Model, batched=True):
    """Fuel always pays. The heat is the fuel and up to 2 more, so 8 is the most that is safe."""

    horizon = 2
    draught = uncertain(0, 2)
    heat = observed(0, 30)
    fuel = control(0, 20)
    scorching = limit("heat", high=10, chance=0.02)

    def start(self, rng):
        self.heat = 0.0

    def advance(self, rng):
        self.heat = self.fuel + self.draught

    def reward(self):
        return self.fuel


class Dial(simhitch.Model, batched=True):
    """One decision, whose best is 0.02 and 37. The luck of an episode is far larger than that."""

    horizon = 1
    luck = observed(-1e3, 1e3)
    knobs = control(-1e4, 1e4, shape=(2,))

    def start(self, rng):
        self.luck = rng.uniform(-100, 100)

    def advance(self, rng):
        pass

    def reward(self):
        gain, count = self.knobs.T
        return self.luck - np.log(abs(gain) / 0.02 + 1e-9) ** 2 - abs(count - 37) / 10
