"""How fast routing decides, and what a larger network costs.

Interroute is read from the folder that SIMHITCH_REFERENCE names, and left out without it.
"""

import os
from pathlib import Path

import numpy as np

import simhitch
from benchmarks.yardstick import cartpoles, report

WORLDS = 256
STEPS = 4_000  # more than an episode, so that resets count


def networks():
    """The options of each network that is at hand."""
    found = {"Abilene": {}}
    if reference := os.environ.get("SIMHITCH_REFERENCE"):
        file = "routing/inputs/realvnf/interroute-in2-eg1-rand-cap0-2.graphml"
        found["Interroute"] = {"network": Path(reference, file)}
    else:
        print("Interroute is left out: SIMHITCH_REFERENCE is not set")
    return found


def random_actions(worlds=WORLDS, **options):
    envs = simhitch.to_vector("routing", agents="team", worlds=worlds, **options)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)

    def work():
        resets = 0
        for _ in range(STEPS):
            actions = rng.integers(envs.single_action_space.n, size=worlds)
            resets += np.count_nonzero(envs.step(actions)[3])
        return STEPS * worlds - resets  # the step that resets a world is no decision

    return work


def main():
    works = {name: random_actions(**options) for name, options in networks().items()}
    speeds = cartpoles(works | {"more": random_actions(1024)})
    report("Abilene, 256 worlds, in CartPoles", speeds["Abilene"], at_least=25)
    report("Abilene, 1,024 worlds, in CartPoles", speeds["more"])
    if "Interroute" in speeds:
        cost = speeds["Abilene"] / speeds["Interroute"]
        report("a decision on Interroute, in decisions on Abilene", cost, at_most=3)


if __name__ == "__main__":
    main()
