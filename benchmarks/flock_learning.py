"""Many agents: trained on 3, and run on more."""

import simhitch
from benchmarks.learning import EXAMPLES, report_lead, trained
from benchmarks.yardstick import report

EPISODES = {10: 50, 100: 10, 1000: 2}
MARKS = {
    "mean_reward": {"at_least": 0.9},
    "collision_rate": {"at_most": 0.001},
    "polarization": {"at_least": 0.95},
    "connectedness": {"at_least": 0.95},
}


def flock() -> None:
    run = trained("flock", boids=3)
    report("flock, steps", run.steps, at_most=2e6)
    for boids, episodes in EPISODES.items():
        result = simhitch.compare("flock", {"policy": run.policy}, boids=boids, episodes=episodes)
        for name, mark in MARKS.items():
            report(f"{boids:,} boids, {name}", result["policy"].metrics[name], **mark)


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
