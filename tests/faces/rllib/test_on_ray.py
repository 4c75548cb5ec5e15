"""What needs a running Ray."""

import pytest
import ray
from ray.rllib.algorithms.ppo import PPOConfig

import simhitch
import simhitch.rllib
from simhitch.execution.cluster.connection import connected
from tests.envs import Doors, Thermostat

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("two nodes")]


def test_train_on_a_cluster(tmp_path):
    run = simhitch.train(Doors, tmp_path, steps=2000, ray="local", check=False, episodes=5)
    assert run.policy.about["library"] == "rllib" and run.comparison["policy"].mean == 10
    assert not ray.is_initialized()


def test_a_users_own_algorithm_learns_and_is_exported(tmp_path):
    config = PPOConfig().env_runners(num_env_runners=0).debugging(seed=0)
    config.training(lr=1e-3, gamma=0.5, train_batch_size_per_learner=1000, num_epochs=8)
    with connected("local", 60):
        algorithm = simhitch.rllib.configure(config, Thermostat, worlds=10).build_algo()
        for _ in range(6):
            algorithm.train()
        simhitch.export(algorithm, tmp_path / "policy.safetensors", source=Thermostat)
        algorithm.stop()
    assert simhitch.compare(Thermostat, tmp_path).controllers[0].mean > -25  # at random: -67


def test_record_on_a_cluster_gives_the_same_dataset(tmp_path):
    here, there = (
        simhitch.record(Thermostat, "random", tmp_path / str(ray), episodes=30, ray=ray).to_d4rl()
        for ray in (None, "local")
    )
    assert all((here[name] == there[name]).all() for name in here)
