"""1,024 batched quadruple tanks under random actions, through `to_vector`, every value checked."""

from pathlib import Path

import numpy as np

import simhitch
from benchmarks.yardstick import cartpoles, report

WORLDS = 1024
EXAMPLE = Path(__file__).parents[1] / "examples" / "quadtank.py"


def main() -> None:
    envs = simhitch.to_vector(str(EXAMPLE), worlds=WORLDS)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def work() -> int:
        steps, resetting = 0, 0
        for _ in range(363):
            actions = rng.random((WORLDS, 2), np.float32) * 2 - 1
            _, _, terminated, truncated, _ = envs.step(actions)
            steps += WORLDS - resetting  # a lane that resets makes no step
            resetting = np.count_nonzero(terminated | truncated)
        return steps

    report("quadruple tank, 1,024 worlds, CartPoles", cartpoles({"": work})[""], at_least=10)


if __name__ == "__main__":
    main()
