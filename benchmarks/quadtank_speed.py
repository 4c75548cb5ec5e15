"""Quadruple tanks under random actions, through `to_vector`, with every value checked."""

import numpy as np

import simhitch
from benchmarks.yardstick import Work, cartpoles, report
from examples.quadtank import QuadTank


class Plain(QuadTank, batched=False):
    """The same methods, called for one world at a time."""


def stepping(model: type, worlds: int, calls: int) -> Work:
    envs = simhitch.to_vector(model, worlds=worlds)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def work() -> int:
        steps, resetting = 0, 0
        for _ in range(calls):
            actions = rng.random((worlds, 2), np.float32) * 2 - 1
            _, _, terminated, truncated, _ = envs.step(actions)
            steps += worlds - resetting  # a lane that resets makes no step
            resetting = np.count_nonzero(terminated | truncated)
        return steps

    return work


def main() -> None:
    speeds = cartpoles(
        {"batched": stepping(QuadTank, 1024, 363), "plain": stepping(Plain, 64, 121)}
    )
    report("quadruple tank, batched, 1,024 worlds, CartPoles", speeds["batched"], at_least=10)
    report("quadruple tank, not batched, 64 worlds, CartPoles", speeds["plain"])


if __name__ == "__main__":
    main()
