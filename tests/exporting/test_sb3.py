import json
import zipfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, MaskablePPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import simhitch
from simhitch import InputError
from tests.sb3_models import Depot, Oven, Plant, our_return, sb3s_return, trained

JOINT = Path(__file__).parents[2] / "examples" / "joint_flock.py"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def converted(model, folder, source, **keywords):
    for each in model.policy.parameters():
        each.data += torch.randn_like(each) / 20  # a new model's actions hardly vary
    return imported(model, folder, source, **keywords)


def imported(model, folder, source, **keywords):
    model.save(folder / "model.zip")
    out = folder / "policy.safetensors"
    return simhitch.load_policy(
        simhitch.export(folder / "model.zip", out, source=source, overwrite=True, **keywords)
    )


def samples(space):
    space.seed(0)
    return np.array([space.sample() for _ in range(100)])


@pytest.mark.parametrize(
    ("algorithm", "source", "policy"),
    [
        (PPO, "Pendulum-v1", {}),
        (PPO, "Pendulum-v1", {"squash_output": True}),
        (PPO, "FrozenLake-v1", {"activation_fn": torch.nn.ELU, "net_arch": [5]}),
        (A2C, "Acrobot-v1", {}),
        (MaskablePPO, "Acrobot-v1", {}),
        (SAC, "Pendulum-v1", {}),
        (TQC, "Pendulum-v1", {}),
        (TD3, "Pendulum-v1", {}),
        (DDPG, "Pendulum-v1", {}),
        (DQN, "Acrobot-v1", {}),
    ],
)
def test_the_policy_acts_as_a_model_that_has_learned_does(tmp_path, algorithm, source, policy):
    env = simhitch.to_sb3(source, normalize=False) if algorithm is MaskablePPO else source
    model = trained(algorithm, env, **policy)
    ours, seen = imported(model, tmp_path, source), samples(model.observation_space)
    np.testing.assert_allclose(ours(seen), model.predict(seen, deterministic=True)[0], atol=1e-5)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("source", [Oven, Depot])
def test_on_a_face_that_scales_or_does_not(tmp_path, source, algorithm, normalize):
    noise = 0.3 if normalize else 0.01
    model = trained(algorithm, simhitch.to_sb3(source, normalize=normalize), noise=noise)
    ours = our_return(source, imported(model, tmp_path, source))
    assert ours == pytest.approx(sb3s_return(model), rel=1e-4)


def test_a_checkpoint_that_does_not_tell_its_scaling_must_be_told(tmp_path):
    model = trained(PPO, simhitch.to_sb3(Oven))
    due = sb3s_return(model)
    del model.observation_space.simhitch_normalize
    with pytest.raises(InputError, match="--normalize.*--no-normalize"):
        imported(model, tmp_path, Oven)
    policy = imported(model, tmp_path, Oven, normalize=True)
    assert our_return(Oven, policy) == pytest.approx(due, rel=1e-4)


@pytest.mark.parametrize(
    "observed",
    [spaces.Box(0, 1, (2,), bool), spaces.Box(0.00012345, 1.23456, (1200,)), spaces.MultiBinary(3)],
)
def test_bounds_are_read_however_numpy_printed_them(tmp_path, observed):
    source = partial(Plant, observed, spaces.Box(-0.12345, 6.54321, (1,)))
    model = trained(PPO, source(), noise=0.03)
    with np.printoptions(precision=2):
        policy = imported(model, tmp_path, source)
    assert our_return(source, policy) == pytest.approx(sb3s_return(model), rel=1e-3)


def test_an_off_policy_model_under_vec_normalize_is_refused(tmp_path):
    model = trained(SAC, VecNormalize(DummyVecEnv([Plant])))
    with pytest.raises(InputError, match="VecNormalize.*--statistics"):
        imported(model, tmp_path, Plant)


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
