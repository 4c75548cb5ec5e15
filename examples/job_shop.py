"""A job shop in SimPy: whenever a machine is free, it chooses which waiting order to work on.

simhitch train examples/job_shop.py:JobShop --out shop
simhitch compare examples/job_shop.py:JobShop shop examples/job_shop.py:first_in_first_out
"""

from dataclasses import dataclass

import numpy as np
import simpy

import simhitch
from simhitch import control, metric, observed

SHOWN = 10  # a machine chooses among its ten oldest orders


@dataclass(eq=False)
class Order:
    hours: dict[str, float]  # the work that it needs, by machine, in the order of its route
    cost: float  # of each hour that it waits, and again of each hour that it is late
    due: float


class JobShop(simhitch.EventModel):
    agents = ("saw", "drill", "paint")
    until = 200.0
    load = 0.9

    # An entry for each waiting order, oldest first, and then zeros.
    hours = observed(0, np.inf, shape=(SHOWN,), unit="h", typical=0, scale=1)
    cost = observed(0, 4, shape=(SHOWN,), unit="1/h", typical=0, scale=2)
    slack = observed(shape=(SHOWN,), unit="h", typical=0, scale=20)

    priorities = control(-5, 5, shape=(SHOWN,))

    shipped = metric()
    late = metric()

    def start(self, env, rng):
        self.env = env
        self.queues = {machine: {} for machine in self.agents}  # order: its event for "done here"
        self.charged = dict.fromkeys(self.agents, 0.0)
        self.wake = {machine: simpy.Store(env) for machine in self.agents}
        env.process(self.arrivals(rng))
        for machine in self.agents:
            env.process(self.work(machine))

    def arrivals(self, rng):
        # Every draw is made here, so that all controllers face the same orders.
        while True:
            yield self.env.timeout(rng.exponential(1 / self.load))
            hours = {str(machine): rng.exponential() for machine in rng.permutation(self.agents)}
            due = self.env.now + sum(hours.values()) + rng.uniform(5, 25)
            self.env.process(self.travel(Order(hours, rng.choice([1, 1, 2, 4]), due)))

    def travel(self, order):
        for machine in order.hours:
            self.charge_waiting(machine)
            done = self.queues[machine][order] = self.env.event()
            self.wake[machine].put(order)
            yield done
        # The late reward: only now is it known what the machines' choices cost this order.
        overdue = max(0, self.env.now - order.due)
        for machine in order.hours:
            self.credit(-order.cost * overdue / len(order.hours), to=machine)
        self.shipped += 1
        self.late += overdue > 0

    def work(self, machine):
        queue = self.queues[machine]
        while True:
            yield self.wake[machine].get()
            shown, choice = list(queue)[:SHOWN], 0
            if len(shown) > 1:
                priorities = yield self.decide(
                    machine,
                    hours=padded(order.hours[machine] for order in shown),
                    cost=padded(order.cost for order in shown),
                    slack=padded(order.due - self.env.now for order in shown),
                )
                choice = priorities[: len(shown)].argmax()
            self.charge_waiting(machine)
            done = queue.pop(shown[choice])
            yield self.env.timeout(shown[choice].hours[machine])
            self.charge_waiting(machine)
            done.succeed()

    def charge_waiting(self, machine):
        rate = sum(order.cost for order in self.queues[machine])
        self.credit(-rate * (self.env.now - self.charged[machine]), to=machine)
        self.charged[machine] = self.env.now

    def finish(self):
        # Unfinished orders are charged too, or it would pay to leave a late one for ever.
        for machine, queue in self.queues.items():
            self.charge_waiting(machine)
            for order in queue:
                self.credit(-order.cost * max(0, self.env.now - order.due), to=machine)


def padded(values):
    values = list(values)
    return np.array(values + [0.0] * (SHOWN - len(values)))


def first_in_first_out(observation):
    return np.linspace(5, -5, SHOWN)
