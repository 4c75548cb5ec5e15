import signal
import subprocess
import sys
import time

import pytest

import simhitch
from simhitch.training.checkpoint import load_checkpoint


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_a_policy_and_goes_on(tmp_path, name):
    command = ["train", "CartPole-v1", "--out", "run", "--steps", "100000000", "--no-check"]
    checkpoint = tmp_path / "run" / "checkpoint.safetensors"
    with subprocess.Popen(
        [sys.executable, "-m", "simhitch", *command],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as process:
        try:
            while process.poll() is None and not (
                checkpoint.exists() and load_checkpoint(checkpoint).steps
            ):
                time.sleep(0.1)
        finally:
            process.send_signal(getattr(signal, name))
        said = process.communicate(timeout=120)[1]
    assert process.returncode != 0 and "Traceback" not in said
    assert name == "SIGKILL" or "--resume" in said
    assert simhitch.load_policy(tmp_path / "run")([0, 0, 0, 0]) in (0, 1)
    steps = load_checkpoint(checkpoint).steps
    run = simhitch.train("CartPole-v1", tmp_path / "run", steps=steps + 64, resume=True, episodes=1)
    assert run.steps == steps + 64
