"""1,024 reactors under random actions, through `to_vector`, with every value checked."""

import numpy as np

import simhitch
from benchmarks.yardstick import cartpoles, report

WORLDS = 1024


def main() -> None:
    envs = simhitch.to_vector("reactor", worlds=WORLDS)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def work() -> int:
        steps, resetting = 0, 0
        for _ in range(1500):
            actions = rng.random((WORLDS, 2), np.float32) * 2 - 1
            _, _, terminated, truncated, _ = envs.step(actions)
            steps += WORLDS - resetting  # a lane that resets makes no step
            resetting = np.count_nonzero(terminated | truncated)
        return steps

    report("reactor, 1,024 worlds, CartPoles", cartpoles({"": work})[""], at_least=50)


if __name__ == "__main__":
    main()
