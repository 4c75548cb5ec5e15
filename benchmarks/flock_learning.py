"""Many agents: trained on 3, and run on more."""

from statistics import median

import simhitch
from benchmarks.learning import EXAMPLES, SEEDS, report_lead, trained
from benchmarks.yardstick import report

EPISODES = {10: 50, 100: 10, 1000: 2}
MARKS = {
    "mean_reward": {"at_least": 0.9},
    "collision_rate": {"at_most": 0.001},
    "polarization": {"at_least": 0.95},
    "connectedness": {"at_least": 0.95},
}


def flock() -> None:
    runs = [trained("flock", seed=seed, boids=3) for seed in SEEDS]
    policies = {str(seed): run.policy for seed, run in zip(SEEDS, runs, strict=True)}
    report("flock, steps", median(run.steps for run in runs), at_most=2e6)
    for boids, episodes in EPISODES.items():
        results = simhitch.compare("flock", policies, boids=boids, episodes=episodes).controllers
        for name, mark in MARKS.items():
            report(f"{boids:,} boids, {name}", median(e.metrics[name] for e in results), **mark)


def joint() -> None:
    source, options = EXAMPLES / "joint_flock.py", {"agents": "rows", "relative": True}
    policy = trained(source, **options).policy
    controllers = {"policy": policy, "random": "random", "nothing": f"{source}:do_nothing"}
    result = simhitch.compare(source, controllers, boids=10, **options)
    for rival in ("random", "nothing"):
        report_lead("joint flock of 10", result, rival)


def simple_spread() -> None:
    run = trained("mpe2.simple_spread_v4:parallel_env", episodes=50)
    report_lead("simple_spread", run.comparison, "random")


if __name__ == "__main__":
    flock()
    joint()
    simple_spread()
