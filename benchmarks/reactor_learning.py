"""`train reactor` with no settings, and `mpc`, on the original's starts and under its rules."""

from statistics import median

import pandas as pd

import simhitch
from benchmarks.learning import SEEDS, TESTS, commanded
from benchmarks.yardstick import report

STARTS = TESTS / "sims" / "reactor" / "data" / "initial_states.csv"


def main() -> None:
    policies, times = zip(*(commanded("reactor", seed) for seed in SEEDS), strict=True)
    controllers = {f"seed {seed}": each for seed, each in zip(SEEDS, policies, strict=True)}
    result = simhitch.compare(
        "reactor", controllers | {"pid": "pid", "mpc": "mpc"}, starts=STARTS, rules="smpl"
    )
    medians = [result[name].median for name in controllers]
    listed = ", ".join(f"{each:.4g}" for each in medians)
    report(f"policy, median return ({listed})", median(medians), at_least=-1.56)
    report("policy, failures", sum(result[name].failures for name in controllers), at_most=0)
    before = commanded("reactor", release=True)[1]
    name = f"CPU time ({median(times):.0f} s) over the release's ({before:.0f} s)"
    report(name, median(times) / before, at_most=0.5)
    for name in ("pid", "mpc"):
        report(f"{name}, median return", result[name].median)
        report(f"{name}, failures", result[name].failures)
    original = pd.read_csv(STARTS).mpc_return.median()
    report("mpc, share off the original's", abs(result["mpc"].median / original - 1), at_most=0.05)


if __name__ == "__main__":
    main()
