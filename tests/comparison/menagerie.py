"""Small simulators for the tests of comparing and recording."""

import os

import numpy as np

import simhitch
from simhitch import Choice, Integer, Real, Set, control, metric, observed
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Role, Spec
from simhitch.stepping.worlds import JointStep, MultiAgentWorld, TimeStep


class Tank(simhitch.Model):
    """It overflows sooner or later under a careless controller, so episodes differ in length."""

    level = observed(0, 2, unit="m", setpoint=1)
    inflow = control(0, 0.2, unit="m3/s")
    failed = metric()
    horizon = 30
    crashes_above = 9.0

    def start(self, rng):
        self.level = rng.uniform(0.5, 1.5)
        self.age = 0

    def advance(self, rng):
        if self.age == 2 and self.first > self.crashes_above:
            os._exit(1)
        self.first = self.level if self.age == 0 else self.first
        self.age += 1
        self.level += self.inflow - 0.05 * self.level**0.5 + rng.normal(0, 0.005)
        self.failed = float(self.level > 2)

    def reward(self):
        return -abs(self.level - 1) - 50 * self.failed

    def terminated(self):
        return self.level > 2


def hold(observation):
    return 0.05 + 0.5 * (1 - observation["level"])


def flood(observation):
    return 0.2


CLERK = "clerk <b>&"
DESK = Choice(3, names=("<i>left", "$mid$", "右"))


class Market(MultiAgentWorld):
    """Two roles that act by turns at uneven times, with every kind of field.

    Buyers arrive without end and decide twice. The clerk is paid before its first decision.
    """

    spec = Spec(
        "<script>document.title='owned'</script>",
        {
            "buyer": Role(
                {
                    "purse": Real(0, 9, unit="<u>$</u>", setpoint=3),
                    "offers": Set({"price": Real(0, 1, shape=(2,)), "kind": Choice(2, first=5)}, 4),
                },
                {"desk": DESK, "lots": Integer(1, 4)},
            ),
            CLERK: Role(
                {"camera": Integer(0, 255, shape=(4, 4, 3)), "</title>": Real(shape=(5, 6))},
                {"price": Real(0, 1, shape=(2,))},
            ),
        },
        simultaneous=False,
        metrics={"<img src=x>": Real()},
        batch=4,
    )

    def reset(self, seed, start):
        self.rng, self.turn, self.time = np.random.default_rng(seed), 0, 0.0
        self.turns = 3 * self.rng.integers(3, 7)
        return self._moment({(CLERK, 0): self._clerk(100.0, DECIDING)})

    def step(self, actions):
        ((role, _), action), self.turn = next(iter(actions.items())), self.turn + 1
        self.time += self.rng.exponential()
        paid = float(np.sum(action["price"]) if role == CLERK else action["desk"] * action["lots"])
        buyer = "buyer", (self.turn - 1) // 3
        if self.turn % 3:
            return self._moment({buyer: self._buyer(paid if role == "buyer" else 0.0, DECIDING)})
        clerk = self._clerk(1.0, TRUNCATED if self.turn == self.turns else DECIDING)
        return self._moment({buyer: self._buyer(paid, TERMINATED), (CLERK, 0): clerk})

    def _moment(self, reports):
        return JointStep(reports, {"<img src=x>": self.turn}, self.time)

    def _buyer(self, reward, status):
        prices = self.rng.random((self.rng.integers(5), 2))
        offers = [{"price": each, "kind": 5 + (each[0] > 0.5)} for each in prices]
        seen = {"purse": self.rng.uniform(0, 9), "offers": offers}
        return TimeStep(seen, reward, status, {"desk": np.arange(3) != self.turn % 3})

    def _clerk(self, reward, status):
        camera, grid = self.rng.integers(256, size=(4, 4, 3)), self.rng.normal(size=(5, 6))
        return TimeStep({"camera": camera, "</title>": grid}, reward, status)
