"""RLlib's PPO, through `train --with rllib`, on each built-in."""

import simhitch
from benchmarks.learning import report_lead, trained
from benchmarks.yardstick import report


def main() -> None:
    report_lead("reactor", trained("reactor", library="rllib").comparison, "pid")
    policy = trained("flock", library="rllib", boids=3).policy
    result = simhitch.compare("flock", {"policy": policy, "random": "random"}, boids=10)
    report_lead("flock of 10", result, "random")
    for agents in ("flow", "node"):
        result = trained("routing", library="rllib", agents=agents, steps=800_000).comparison
        report_lead(f"routing by {agents}", result, "random")
        for name in ("policy", "random"):
            report(f"  success ratio of {name}", result[name].metrics["success_ratio"])


if __name__ == "__main__":
    main()
