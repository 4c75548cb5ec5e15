"""From the start of `simhitch train` to the end of its first update, with and without a cache."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.yardstick import report

SOURCE, ROUNDS = "Pendulum-v1", 3
UNTIL_THE_FIRST_UPDATE = """
import os, time
from simhitch.cli import main
from simhitch.training.local import LocalLearner

def learn(*arguments, learn=LocalLearner.learn):
    learn(*arguments)
    print(time.time(), time.process_time(), flush=True)
    os._exit(0)

LocalLearner.learn = learn
main()
"""


def seconds(cache: str) -> tuple[float, float]:
    """By the clock, and of the command's own CPU time. The check runs beside it, in a child."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", UNTIL_THE_FIRST_UPDATE, "train", SOURCE, "--out", out]
        environment, began = os.environ | {"XDG_CACHE_HOME": cache}, time.time()
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
    ended, cpu = map(float, done.stdout.split()[-2:])
    return ended - began, cpu


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (seconds(cache) for _ in range(1 + ROUNDS))
    clock, cpu = map(statistics.median, zip(*later, strict=True))
    report("the first train: seconds", first[0])
    report("the first train: CPU-seconds", first[1])
    report("a second train: seconds", clock, at_most=3)
    report("a second train: CPU-seconds", cpu)


if __name__ == "__main__":
    main()
