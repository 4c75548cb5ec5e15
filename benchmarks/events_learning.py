"""Event-driven simulators: routing under the original's rules, and the job shop."""

import simhitch
from benchmarks.learning import EXAMPLES, report_lead, trained
from benchmarks.routing_speed import networks
from benchmarks.yardstick import report


def routing() -> None:
    for name, options in networks().items():
        run = trained("routing", **options)
        controllers = {"policy": run.policy, "gcasp": "gcasp"}
        result = simhitch.compare("routing", controllers, episodes=10, rules="coord-sim", **options)
        report(f"{name}, decisions", run.steps, at_most=3e6)
        ratios = {each: result[each].metrics["success_ratio"] for each in controllers}
        report(f"{name}, success ratio", ratios["policy"], 0.94 if name == "Abilene" else None)
        report(f"{name}, success ratio of gcasp", ratios["gcasp"])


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
