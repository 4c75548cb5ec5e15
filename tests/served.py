"""Simulators to serve, and servers on loopback, for the tests of both sides of dm_env_rpc."""

import threading
from contextlib import contextmanager

import grpc
import numpy as np
from dm_env_rpc.v1 import connection

import simhitch
from simhitch import Choice, Integer, Real, Set, control, metric, observed
from simhitch.targets.rpc import Server


class Depot(simhitch.Model):
    """Has a field of every kind. Door 2 raises an error, and door 3 waits for `gate`."""

    horizon = 500
    faulty = False
    gate = None

    stock = observed(0, 100)
    echo = observed(-5, 5, shape=(2, 3))
    noise = observed()
    picture = observed(Integer(0, 255, shape=(2, 2, 3)))
    trucks = observed(Set({"load": Real(0, 1)}, most=3))
    weights = control(-5, 5, shape=(2, 3))
    order = control(Integer(0, 5000))
    door = control(Choice(4))
    trim = control()
    steps = metric()

    def start(self, rng):
        self.stock, self.noise, self.echo = rng.uniform(0, 100), 0.0, np.zeros((2, 3))
        self.picture = rng.integers(256, size=(2, 2, 3))
        self.trucks = [{"load": 0.5}]

    def advance(self, rng):
        if self.faulty and self.door == 2:
            raise RuntimeError("the door is jammed")
        if self.gate and self.door == 3:
            self.gate.reached.set()
            self.gate.opened.wait(60)
        self.echo, self.noise = self.weights, rng.normal()
        self.steps += 1

    def reward(self):
        return self.order

    def terminated(self):
        return self.order == 4999

    def allowed(self):
        return {"door": [True, True, False, False]}


class Gate:
    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()


def depot_actions(worlds=1, **changes):
    values = {"weights": np.zeros((2, 3)), "order": 1, "door": 0, "trim": 0.0} | changes
    columns = {name: [value] * worlds for name, value in values.items()}
    return {"agent": simhitch.contract.Actions(np.arange(worlds), np.zeros(worlds, int), columns)}


def serving(source=Depot, options=None, **arguments):
    return Server(lambda n: simhitch.make(source, worlds=n, **options or {}), **arguments)


def place(server):
    return server.address.removeprefix("dm_env_rpc://")


@contextmanager
def connected(server, **arguments):
    """dm_env_rpc's own client."""
    with grpc.insecure_channel(place(server), [("grpc.enable_http_proxy", 0)]) as channel:
        yield connection.Connection(channel, **arguments)
