"""`train` with no settings, on single-agent environments that were not written for it."""

from statistics import median

from benchmarks.learning import PLANTS, SEEDS, TESTS, report_lead, trained
from benchmarks.yardstick import report

TARGETS = {
    "CartPole-v1": 495,
    "Pendulum-v1": -160,
    "Acrobot-v1": -90,
    "MountainCarContinuous-v0": 90,
    "LunarLander-v3": 230,
    f"{PLANTS}/blind.py:cartpole": 475,
    f"{PLANTS}/blind.py:pendulum": -200,
    f"{PLANTS}/kiln.py:Kiln": 1.5,  # heating earns about 2, and not heating 0.15
}


def defaults() -> None:
    for source, target in TARGETS.items():
        runs = [trained(source, seed=seed, episodes=50) for seed in SEEDS]
        means = [run.comparison["policy"].mean for run in runs]
        listed = ", ".join(f"{mean:.4g}" for mean in means)
        memories = sum(run.policy.has_memory for run in runs)
        name = f"{source.rpartition('/')[2]} ({listed}; {memories} with memory), median"
        report(name, median(means), at_least=target)


def others() -> None:
    for source, algo in (("CartPole-v1", "dqn"), ("Pendulum-v1", "sac")):
        mean = trained(source, algo=algo, episodes=50).comparison["policy"].mean
        report(f"{source}, {algo}, mean of 50", mean)
    run = trained(TESTS / "checking" / "faults" / "c13.py", episodes=50)
    report_lead("an old-gym reactor", run.comparison, "random")


if __name__ == "__main__":
    defaults()
    others()
