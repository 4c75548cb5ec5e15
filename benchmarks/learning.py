"""`train` with no settings, on the reactor and on environments that others wrote."""

import tempfile
import time
from pathlib import Path

import pandas as pd

import simhitch
from benchmarks.yardstick import report

TESTS = Path(__file__).parents[1] / "tests"
STARTS = TESTS / "sims" / "reactor" / "data" / "initial_states.csv"


def trained(source, **options):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = simhitch.train(source, folder, episodes=50, **options)
    print(f"{source}: {run.steps:,} steps in {time.process_time() - began:.0f} CPU-seconds")
    return run


def reactor() -> None:
    run = trained("reactor")
    result = simhitch.compare("reactor", {"policy": run.policy}, starts=STARTS, rules="smpl")
    report("reactor, steps", run.steps, at_most=3.5e6)
    report("reactor, median SMPL return", result["policy"].median, at_least=-1.75)
    report("reactor, failures", result["policy"].failures, at_most=0)


def mpc() -> None:
    median = simhitch.compare("reactor", ["mpc"], starts=STARTS, rules="smpl")["mpc"].median
    original = pd.read_csv(STARTS).mpc_return.median()
    report("mpc, median SMPL return", median)
    report("mpc, share off the original's", abs(median / original - 1), at_most=0.05)


def others() -> None:
    for source, algo, target in [
        ("CartPole-v1", None, 475),
        ("Pendulum-v1", None, -250),
        ("CartPole-v1", "dqn", None),
        ("Pendulum-v1", "sac", None),
    ]:
        run = trained(source, algo=algo)
        name = f"{source}, {run.settings.algo}, mean of 50"
        report(name, run.comparison["policy"].mean, at_least=target)
    result = trained(str(TESTS / "checking" / "faults" / "c13.py")).comparison
    for name in ("policy", "random"):
        report(f"old-gym reactor, mean of {name}", result[name].mean)


if __name__ == "__main__":
    reactor()
    mpc()
    others()
