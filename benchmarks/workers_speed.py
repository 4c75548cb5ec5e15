"""`to_vector` against Gymnasium's own vector environments, on 64 worlds with every check on."""

import time
from contextlib import ExitStack, closing
from functools import partial

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import simhitch
from benchmarks.yardstick import rates, report

WORLDS = 64
STEPS = 400
ROUNDS = 3


class Arm(gymnasium.Env):
    """A nested Dict of seven leaves, and a step that costs nearly nothing."""

    def __init__(self):
        box = partial(spaces.Box, -1, 1, dtype=np.float32)
        self.observation_space = spaces.Dict(
            arm=spaces.Dict(angles=box((6,)), speeds=box((6,)), grip=spaces.Discrete(2)),
            goal=spaces.Dict(place=box((3,)), kind=spaces.Discrete(4)),
            sensors=spaces.Dict(force=box((3,)), touch=spaces.MultiBinary(4)),
        )
        self.action_space = box((6,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.random(3, np.float32)
        self.steps = 0
        return self.observe(np.zeros(6, np.float32)), {}

    def step(self, action):
        self.steps += 1
        return self.observe(action), 1.0, False, self.steps == 100, {}

    def observe(self, action):
        return {
            "arm": {"angles": action, "speeds": -action, "grip": self.steps % 2},
            "goal": {"place": self.place, "kind": 2},
            "sensors": {"force": -self.place, "touch": np.zeros(4, np.int8)},
        }


def cartpole():
    return gymnasium.make("CartPole-v1")


def stepping(vector, steps):
    """Work for `rates`. The actions are drawn beforehand, so that only stepping is timed."""
    vector.reset(seed=0)
    vector.action_space.seed(0)
    actions = [vector.action_space.sample() for _ in range(steps)]

    def work():
        for action in actions:
            vector.step(action)
        return steps * WORLDS

    return work


def family_cpu_seconds():
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def measure(name, source, maker, target):
    with ExitStack() as stack:

        def work(vector, steps=STEPS):
            return stepping(stack.enter_context(closing(vector)), steps)

        ours = work(simhitch.to_vector(source, worlds=WORLDS))
        speed = rates({"ours": ours, "Sync": work(SyncVectorEnv([maker] * WORLDS))}, rounds=ROUNDS)
        report(f"{name}, one process: times SyncVectorEnv", speed["ours"] / speed["Sync"], target)
        works = {
            "Async": work(AsyncVectorEnv([maker] * WORLDS), STEPS // 2),
            "ours": work(simhitch.to_vector(source, worlds=WORLDS, workers=2), 2 * STEPS),
        }
        for unit, clock in (("second", time.perf_counter), ("CPU-second", family_cpu_seconds)):
            speed = rates(works, clock, ROUNDS)
            what = f"{name}, 2 workers: times AsyncVectorEnv, per {unit}"
            report(what, speed["ours"] / speed["Async"], 5)


def memory() -> None:
    """Of the parent and both workers, after a million steps and after ten."""
    with closing(simhitch.to_vector("CartPole-v1", worlds=WORLDS, workers=2)) as vector:
        million, held = stepping(vector, 10**6 // WORLDS), []
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        for _ in range(10):
            million()
            held.append(sum(each.memory_info().rss for each in family))
    report("memory after 10 million steps / after 1 million", held[-1] / held[0], at_most=1.05)


if __name__ == "__main__":
    measure("CartPole", "CartPole-v1", cartpole, 1.2)
    measure("nested Dict", Arm, Arm, 1)
    memory()
