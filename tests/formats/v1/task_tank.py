"""What task.toml refers to."""

import simhitch
from simhitch import Integer, control, metric, observed


class Tank(simhitch.Model):
    level = observed()
    temperature = observed()
    inflow = control()
    pump = control(Integer())
    heater = control()
    spilt = metric()
    leak = 0.0

    def start(self, rng):
        self.level, self.temperature = 1.0, 0.0

    def advance(self, rng):
        self.level += self.pump * self.inflow - self.leak * self.level
        self.spilt += max(0.0, self.level - 2)
        self.level = min(self.level, 2.0)
        self.temperature += self.heater

    def reward(self):
        return 0.0


def reward(level, temperature):
    return -abs(level - 1) - abs(temperature - 20)


def is_empty(level):
    return level < 0.01
