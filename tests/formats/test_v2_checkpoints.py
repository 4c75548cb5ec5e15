"""A checkpoint of format version 2. Every later release must resume it, so never write it anew."""

import shutil
from pathlib import Path

import pytest

import simhitch

FOLDER = Path(__file__).parent


def test_our_learner_resumes_with_its_memory(tmp_path):
    shutil.copy(FOLDER / "v2" / "ppo" / "checkpoint.safetensors", tmp_path)
    task, rest = FOLDER / "v1" / "task.toml", {"resume": True, "against": "random"}
    again = simhitch.train(task, tmp_path, steps=1024, episodes=1, **rest)
    inflows = [again.policy({"level": level})["inflow"] for level in (0.7, 0.8)]
    assert inflows == pytest.approx([0.0997195, 0.1011655], abs=1e-6)
    assert simhitch.train(task, tmp_path, steps=1300, **rest).steps > 1024
