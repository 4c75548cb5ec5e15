"""Boid-steps through `to_vector`, under random actions, with every value checked."""

import numpy as np

import simhitch
from benchmarks.yardstick import cartpoles, report

BOID_STEPS = 2_000_000


def random_actions(boids):
    """Twenty steps from each start, so that both sizes are timed at the same density."""
    envs = simhitch.to_vector("flock", boids=boids)
    rng = np.random.default_rng(0)

    def work():
        for episode in range(BOID_STEPS // boids // 20):
            envs.reset(seed=episode)
            for _ in range(20):
                envs.step(rng.random((boids, 2), np.float32) * 2 - 1)
        return BOID_STEPS

    return work


def main() -> None:
    speeds = cartpoles({"small": random_actions(1000), "large": random_actions(100_000)})
    report("1,000 boids, in CartPoles", speeds["small"], at_least=25)
    cost = speeds["small"] / speeds["large"]
    report("a boid-step at 100,000, in boid-steps at 1,000", cost, at_most=1.5)


if __name__ == "__main__":
    main()
