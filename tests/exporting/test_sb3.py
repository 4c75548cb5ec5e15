import json
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import simhitch
from simhitch import InputError

JOINT = Path(__file__).parents[2] / "examples" / "joint_flock.py"


def converted(model, folder, source, **keywords):
    for each in model.policy.parameters():
        each.data += torch.randn_like(each) / 20  # a new model's actions hardly vary
    model.save(folder / "model.zip")
    out = folder / "policy.safetensors"
    return simhitch.load_policy(
        simhitch.export(folder / "model.zip", out, source=source, **keywords)
    )


def samples(space):
    space.seed(0)
    return np.array([space.sample() for _ in range(100)])


@pytest.mark.parametrize(
    ("algorithm", "source", "policy"),
    [
        (PPO, "Pendulum-v1", {}),
        (PPO, "FrozenLake-v1", {"activation_fn": torch.nn.ELU, "net_arch": [5]}),
        (A2C, "Acrobot-v1", {}),
        (SAC, "Pendulum-v1", {}),
        (TD3, "Pendulum-v1", {}),
        (DQN, "Acrobot-v1", {}),
    ],
)
def test_the_policy_acts_as_the_checkpoint_does(tmp_path, algorithm, source, policy):
    model = algorithm("MlpPolicy", source, policy_kwargs=policy, seed=0)
    ours, seen = converted(model, tmp_path, source), samples(model.observation_space)
    np.testing.assert_allclose(ours(seen), model.predict(seen, deterministic=True)[0], atol=1e-5)


def test_a_model_from_our_face_gets_the_faces_scaling(tmp_path):
    model = PPO("MlpPolicy", simhitch.to_sb3("reactor"), seed=0)
    result = simhitch.compare("reactor", [converted(model, tmp_path, "reactor"), model], episodes=3)
    np.testing.assert_allclose(*(each.returns for each in result.controllers), rtol=1e-3)


def test_no_pickle_in_the_checkpoint_is_opened(tmp_path, cli):
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "model.zip")
    with (
        zipfile.ZipFile(tmp_path / "model.zip") as old,
        zipfile.ZipFile(tmp_path / "alien.zip", "w") as new,
    ):
        data = json.loads(old.read("data"))
        for entry in data.values():
            if isinstance(entry, dict) and ":serialized:" in entry:
                entry[":serialized:"] = "bm90IGEgcGlja2xl"
        new.writestr("data", json.dumps(data))
        new.writestr("policy.pth", old.read("policy.pth"))
    assert "--source" in cli("export", "alien.zip", "--out", "p.safetensors").stderr
    cli("export", "alien.zip", "--source", "CartPole-v1", "--out", "p.safetensors")
    assert simhitch.load_policy(tmp_path / "p.safetensors")([0, 0, 0, 0]) in (0, 1)


def test_vec_normalize_is_named_and_its_statistics_can_be_given(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(64)
    with pytest.raises(InputError, match="VecNormalize.*--statistics"):
        converted(model, tmp_path, "Pendulum-v1")
    np.savez(tmp_path / "statistics.npz", mean=env.obs_rms.mean, var=env.obs_rms.var)
    ours = converted(model, tmp_path, "Pendulum-v1", statistics=tmp_path / "statistics.npz")
    seen = samples(env.observation_space)
    due = model.predict(env.normalize_obs(seen), deterministic=True)[0]
    np.testing.assert_allclose(ours(seen), due, atol=1e-4)


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_a_joint_checkpoint_for_3_is_explained_on_10(tmp_path):
    model = PPO("MlpPolicy", simhitch.to_gymnasium(JOINT, normalize=False))
    with pytest.raises(InputError, match="12 inputs.*agents=rows"):
        converted(model, tmp_path, JOINT, boids=10)


def test_other_wrappers_and_other_files_are_refused(tmp_path):
    rescaled = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), 0, 5)
    with pytest.raises(InputError, match="wrappers that it was trained under"):
        converted(PPO("MlpPolicy", rescaled), tmp_path, "Pendulum-v1")
    (tmp_path / "model.zip").write_text("no")
    with pytest.raises(InputError, match="not a Stable-Baselines3 checkpoint"):
        simhitch.export(tmp_path / "model.zip", tmp_path / "out", source="Pendulum-v1")
