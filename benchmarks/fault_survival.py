"""Training through a simulator's crashes and hangs, and through being killed."""

import logging
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import simhitch
from benchmarks.learning import trained
from benchmarks.yardstick import report
from simhitch.training.checkpoint import load_checkpoint
from tests.envs import Unreliable

KILLS = 20


def unreliable_cartpole() -> None:
    logging.getLogger("simhitch").setLevel(logging.ERROR)
    run = trained(Unreliable, how=["segfault", "hang"], every=50, workers=1, timeout=0.5)
    report("episodes lost in training", run.lost)
    result = simhitch.compare("CartPole-v1", {"policy": run.policy})
    report("CartPole, mean of 50", result["policy"].mean, at_least=475)


def kills() -> None:
    """Each life resumes the last. Saves follow each other closely, so that kills land in them."""
    eager = "import simhitch.cli, simhitch.training.loop as loop; loop._SECONDS_BETWEEN_SAVES = 0"
    eager += "; loop._MOST_TIME_SAVING = 1e9; simhitch.cli.main()"
    arguments = [
        "train",
        "reactor",
        "--resume",
        "--steps",
        "100000000",
        "--setting",
        "rollout=64",
        "--worlds",
        "2",
    ]
    unreadable = 0
    with tempfile.TemporaryDirectory() as folder:
        policy, checkpoint = (
            Path(folder, f"{name}.safetensors") for name in ("policy", "checkpoint")
        )
        for _ in range(KILLS):
            began = time.time()
            command = [sys.executable, "-c", eager, *arguments, "--out", folder]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and not (
                    policy.exists() and policy.stat().st_mtime > began
                ):
                    time.sleep(0.01)
                time.sleep(random.random())
                process.kill()
            try:
                simhitch.load_policy(policy)
                steps = load_checkpoint(checkpoint).steps
            except simhitch.SimhitchError:
                unreadable += 1
    report(f"unreadable after {KILLS} kills and {steps:,} steps", unreadable, at_most=0)


if __name__ == "__main__":
    unreliable_cartpole()
    kills()
