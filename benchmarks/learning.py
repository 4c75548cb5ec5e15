"""What the benchmarks of learning share."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import simhitch
from benchmarks.yardstick import report

ROOT = Path(__file__).parents[1]
EXAMPLES, TESTS, PLANTS = ROOT / "examples", ROOT / "tests", ROOT / "benchmarks" / "plants"
SEEDS = (0, 1, 2)
RELEASE = "69c7984"


def trained(source, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = simhitch.train(source, folder, **keywords)
    name, seconds = run.comparison.spec.name, time.process_time() - began
    print(f"{name}: {run.steps:,} steps in {seconds:.0f} CPU-seconds", flush=True)
    return run


def commanded(source, seed=0, release=False):
    """The policy of `simhitch train`, and the CPU seconds of that whole command."""
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ)
        if release:
            archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
            subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
            environment["PYTHONPATH"] = f"{folder}/src"
        command = ["train", str(source), "--out", f"{folder}/run", "--seed", str(seed)]
        before = sum(os.times()[2:4])
        subprocess.run(
            [sys.executable, "-m", "simhitch", *command],
            env=environment,
            capture_output=True,
            check=True,
        )
        return simhitch.load_policy(f"{folder}/run"), sum(os.times()[2:4]) - before


def report_lead(what, comparison, rival):
    """The policy's lead in mean return. It counts if its paired interval excludes zero."""
    means = f"{comparison['policy'].mean:.4g} against {comparison[rival].mean:.4g}"
    lowest = comparison.difference("policy", rival).mean_interval[0]
    report(f"{what}, lead over {rival} ({means}), interval's low end", lowest, at_least=0)
