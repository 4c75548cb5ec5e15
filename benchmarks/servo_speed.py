"""64 servos, whose step takes a few microseconds, against a loop that only calls `step`."""

import numpy as np

import simhitch
from benchmarks.plants.servo import MOST_FORCE, Env
from benchmarks.yardstick import Work, rates, report
from simhitch.contract import AGENT
from simhitch.stepping.rollout import EVERY_EPISODE, Plan, Rollout

WORLDS, STEPS, ROUNDS = 64, 200, 15
SCALED = np.random.default_rng(0).uniform(-1, 1, (STEPS, WORLDS, 1)).astype(np.float32)
FORCES = MOST_FORCE * SCALED


def bare() -> Work:
    """It never resets, and looks at no result."""
    envs = [Env() for _ in range(WORLDS)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)

    def work() -> int:
        for forces in FORCES:
            for env, force in zip(envs, forces, strict=True):
                env.step(force)
        return STEPS * WORLDS

    return work


def as_train_does() -> Work:
    rollout = Rollout(simhitch.make(Env, worlds=WORLDS), Plan(0, EVERY_EPISODE))
    rollout.start()

    def work() -> int:
        for forces in FORCES:
            rollout.advance({AGENT: {"action": forces}}, {})
        return STEPS * WORLDS

    return work


def as_a_vector() -> Work:
    envs = simhitch.to_vector(Env, worlds=WORLDS)

    def work() -> int:
        envs.reset(seed=0)
        for actions in SCALED:
            envs.step(actions)
        return STEPS * WORLDS

    return work


def main() -> None:
    works = {"bare": bare(), "train's loop": as_train_does(), "to_vector": as_a_vector()}
    speeds = rates(works, rounds=ROUNDS)
    for name in list(works)[1:]:
        report(f"{name}: times a bare loop", speeds[name] / speeds["bare"], at_least=0.8)


if __name__ == "__main__":
    main()
