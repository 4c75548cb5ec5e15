"""What the benchmarks of learning share."""

import tempfile
import time
from pathlib import Path

import simhitch
from benchmarks.yardstick import report

ROOT = Path(__file__).parents[1]
EXAMPLES, TESTS = ROOT / "examples", ROOT / "tests"


def trained(source, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = simhitch.train(source, folder, **keywords)
    name, seconds = run.comparison.spec.name, time.process_time() - began
    print(f"{name}: {run.steps:,} steps in {seconds:.0f} CPU-seconds", flush=True)
    return run


def report_lead(what, comparison, rival):
    """The policy's lead in mean return. It counts if its paired interval excludes zero."""
    means = f"{comparison['policy'].mean:.4g} against {comparison[rival].mean:.4g}"
    lowest = comparison.difference("policy", rival).mean_interval[0]
    report(f"{what}, lead over {rival} ({means}), interval's low end", lowest, at_least=0)
