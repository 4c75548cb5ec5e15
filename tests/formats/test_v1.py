"""Files of format version 1. Every later release must open them, so never write them anew."""

import shutil
from pathlib import Path

import pytest

import simhitch
from simhitch.training.checkpoint import load_checkpoint

FOLDER = Path(__file__).with_name("v1")
INFLOWS = {"sb3-ppo": 0.1037822, "sb3-sac": 0.0617684, "rllib-ppo": 0.1054001}


@pytest.mark.parametrize("run", INFLOWS)
def test_a_policy_acts_as_it_did(run):
    action = simhitch.load_policy(FOLDER / run)({"level": 0.7})
    assert action == pytest.approx({"inflow": INFLOWS[run], "pump": 1}, abs=1e-6)


def test_a_policy_with_a_set_acts_as_it_did():
    cars = [{"gap": 30, "lane": 1}, {"gap": 70, "lane": 0}]
    action = simhitch.load_policy(FOLDER / "sets.safetensors")(
        {"speed": 4, "gear": 0, "cars": cars}
    )
    assert action["pedal"] == pytest.approx([2.047968, 2.215981]) and action["signal"] == 2


@pytest.mark.parametrize("run", INFLOWS)
def test_a_checkpoint_resumes_where_it_was(run, tmp_path):
    shutil.copy(FOLDER / run / "checkpoint.safetensors", tmp_path)
    steps = load_checkpoint(tmp_path / "checkpoint.safetensors").steps
    again = simhitch.train(FOLDER / "task.toml", tmp_path, resume=True, steps=steps, episodes=1)
    assert again.policy({"level": 0.7})["inflow"] == pytest.approx(INFLOWS[run], abs=1e-6)
    further = simhitch.train(FOLDER / "task.toml", tmp_path, resume=True, steps=2 * steps)
    assert further.steps > steps


def test_the_dataset_holds_what_the_task_still_gives():
    dataset = simhitch.load_dataset(FOLDER / "dataset")
    assert dataset.episodes["return"] == pytest.approx([-10.43575485, -8.27550862, -3.06386454])
    columns = dataset.columns()
    with simhitch.to_gymnasium(FOLDER / "task.toml", normalize=False) as env:
        env.reset(seed=int(columns["seed"][0]), options={"start": {"level": 0.5}})
        actions = dataset.to_d4rl()["actions"][:20]
        assert [env.step(each)[1] for each in actions] == pytest.approx(columns["reward"][:20])
