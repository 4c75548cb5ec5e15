"""`train reactor` with no settings, and `mpc`, on the original's starts and under its rules."""

import pandas as pd

import simhitch
from benchmarks.learning import TESTS, trained
from benchmarks.yardstick import report

STARTS = TESTS / "sims" / "reactor" / "data" / "initial_states.csv"


def main() -> None:
    run = trained("reactor")
    controllers = {"policy": run.policy, "pid": "pid", "mpc": "mpc"}
    result = simhitch.compare("reactor", controllers, starts=STARTS, rules="smpl")
    report("steps", run.steps, at_most=3.5e6)
    report("policy, median return", result["policy"].median, at_least=-1.75)
    report("policy, failures", result["policy"].failures, at_most=0)
    for name in ("pid", "mpc"):
        report(f"{name}, median return", result[name].median)
        report(f"{name}, failures", result[name].failures)
    original = pd.read_csv(STARTS).mpc_return.median()
    report("mpc, share off the original's", abs(result["mpc"].median / original - 1), at_most=0.05)


if __name__ == "__main__":
    main()
