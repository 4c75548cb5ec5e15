"""Johansson's quadruple tank. Two pumps feed four tanks, and only the lower two are measured.

Set points step, tank 1 springs a leak, the valves are uncertain, and 16 cm must not be crossed.
"""

import numpy as np

import simhitch
from simhitch import control, limit, observed, sample_time, state, steps, uncertain


class QuadTank(simhitch.Model, batched=True, tolerance=1e-3):
    dt = sample_time(5, "s")
    horizon = 120

    h = state(0, 20, shape=(4,), unit="cm", clip=True)
    split = uncertain([0.56, 0.48], [0.84, 0.72])  # each pump's share for its lower tank
    leak = uncertain(0.01, 0.03, unit="cm2")
    leak_time = uncertain(95, 495, unit="s")
    clock = state(unit="s", signal=lambda time: time)

    level = observed(0, 20, shape=(2,), unit="cm", of="h[:2]", noise=0.1, setpoint="target")
    target = observed(10, 15, shape=(2,), unit="cm", signal=steps(every=200))
    pump = control(0, 10, shape=(2,), unit="V", typical=3)
    overflow = limit("h[:2]", high=16, chance=0.01)

    def start(self, rng):
        self.h = [rng.uniform(10, 15), rng.uniform(10, 15), 1.8, 1.4]

    def derivatives(self):
        speed1, speed2, speed3, speed4 = np.sqrt(2 * 981 * self.h.T)  # of the outflows, in cm/s
        flow1, flow2 = (self.pump * [3.33, 3.35]).T
        split1, split2 = self.split.T
        outlet1 = 0.071 + self.leak * (self.clock >= self.leak_time)
        return {
            "h": [
                (0.071 * speed3 - outlet1 * speed1 + split1 * flow1) / 28,
                (0.057 * speed4 - 0.057 * speed2 + split2 * flow2) / 32,
                ((1 - split2) * flow2 - 0.071 * speed3) / 28,
                ((1 - split1) * flow1 - 0.057 * speed4) / 32,
            ]
        }
