"""`train` with no settings, on single-agent environments that were not written for it."""

from benchmarks.learning import TESTS, report_lead, trained
from benchmarks.yardstick import report

RUNS = [
    ("CartPole-v1", None, 475),
    ("Pendulum-v1", None, -250),
    ("CartPole-v1", "dqn", None),
    ("Pendulum-v1", "sac", None),
]


def main() -> None:
    for source, algo, target in RUNS:
        run = trained(source, algo=algo, episodes=50)
        name = f"{source}, {run.settings.algo}, mean of 50"
        report(name, run.comparison["policy"].mean, at_least=target)
    run = trained(TESTS / "checking" / "faults" / "c13.py", episodes=50)
    report_lead("an old-gym reactor", run.comparison, "random")


if __name__ == "__main__":
    main()
