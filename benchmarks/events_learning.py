"""Event-driven simulators: routing under the original's rules, and the job shop."""

from statistics import median

import simhitch
from benchmarks.learning import EXAMPLES, SEEDS, report_lead, trained
from benchmarks.routing_speed import networks
from benchmarks.yardstick import report


def routing() -> None:
    for name, options in networks().items():
        runs = [trained("routing", seed=seed, **options) for seed in SEEDS]
        controllers = {str(seed): run.policy for seed, run in zip(SEEDS, runs, strict=True)}
        controllers["gcasp"] = "gcasp"
        result = simhitch.compare("routing", controllers, episodes=10, rules="coord-sim", **options)
        *ratios, gcasp = (each.metrics["success_ratio"] for each in result.controllers)
        report(f"{name}, decisions", median(run.steps for run in runs), at_most=3e6)
        report(f"{name}, success ratio", median(ratios), 0.97 if name == "Abilene" else None)
        report(f"{name}, success ratio of gcasp", gcasp)


def job_shop() -> None:
    file = EXAMPLES / "job_shop.py"
    controllers = {
        "policy": trained(f"{file}:JobShop").policy,
        "fifo": f"{file}:first_in_first_out",
    }
    report_lead("job shop", simhitch.compare(f"{file}:JobShop", controllers), "fifo")


if __name__ == "__main__":
    routing()
    job_shop()
