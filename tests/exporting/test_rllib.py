from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import simhitch
import simhitch.rllib
from tests.envs import Doors
from tests.many_agents import Shifts
from tests.sb3_models import Depot, Plant, our_return


def runner_for(config):
    torch.manual_seed(0)
    kind = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    return kind(config=config.env_runners(num_env_runners=0))


def played(config, make_env):
    """The runner, and the observations and applied actions of one episode."""
    applied = []

    class Noting(gymnasium.ActionWrapper):
        def action(self, action):
            applied.append(action)
            return action

    gymnasium.register("Noting-v0", lambda **_: Noting(make_env()))
    runner = runner_for(config.environment("Noting-v0"))
    (episode,) = runner.sample(num_episodes=1, explore=False)
    return runner, episode.get_observations()[:-1], applied


def exported(module, folder, source):
    return simhitch.load_policy(simhitch.export(module, folder / "p.safetensors", source=source))


@pytest.mark.parametrize(
    ("config", "source"),
    [
        (PPOConfig, "Pendulum-v1"),
        (PPOConfig, "CartPole-v1"),
        (SACConfig, "Pendulum-v1"),
        (DQNConfig, "CartPole-v1"),
    ],
)
def test_the_policy_repeats_the_runners_episode(tmp_path, config, source):
    runner, seen, applied = played(config(), partial(gymnasium.make, source))
    np.testing.assert_allclose(exported(runner.module, tmp_path, source)(seen), applied, atol=1e-5)


@pytest.mark.parametrize("normalize_actions", [True, False])
@pytest.mark.parametrize(
    "box",
    [
        Box(np.float32([0, 15]), np.float32([np.inf, 35])),
        Box(np.float32([-9, -np.inf]), np.float32([5, np.inf])),
        Box(np.float32([0, -2]), np.float32([5e7, 3])),
        Box(-1e30, 1e30, (1,), np.float64),
    ],
)
def test_a_box_is_stretched_only_where_rllib_does_it(tmp_path, box, normalize_actions):
    source = partial(Plant, Box(-1, 1, (3,)), box)
    runner, seen, applied = played(
        PPOConfig().environment(normalize_actions=normalize_actions), source
    )
    due = np.clip(applied, box.low, box.high)
    np.testing.assert_allclose(exported(runner, tmp_path, source)(seen), due, 1e-3, 1e-5)


def test_a_box_on_which_rllib_overflows_is_refused(tmp_path):
    source = partial(Plant, None, Box(-3e38, 3e38, (1,)))
    with np.errstate(all="ignore"), pytest.raises(simhitch.InputError, match="overflows"):
        exported(played(PPOConfig(), source)[0], tmp_path, source)


@pytest.mark.parametrize("normalize", [True, False])
def test_whole_wide_and_chosen_actions_on_a_face(tmp_path, normalize):
    runner = runner_for(simhitch.rllib.configure(PPOConfig(), Depot, normalize=normalize))
    (episode,) = runner.sample(num_episodes=1, explore=False)
    ours = our_return(Depot, exported(runner, tmp_path, Depot))
    assert ours == pytest.approx(episode.get_return(), rel=1e-4)


@pytest.mark.parametrize("source", ["reactor", Doors])
def test_a_module_from_our_config_is_scaled_and_masked_as_it_was(tmp_path, source):
    runner = runner_for(simhitch.rllib.configure(PPOConfig(), source))
    policy = exported(runner.module, tmp_path, source)
    assert simhitch.compare(source, policy, episodes=2).controllers[0].lost == 0


def test_each_role_gets_its_module(tmp_path):
    runner = runner_for(simhitch.rllib.configure(PPOConfig(), Shifts))
    assert list(exported(runner.module, tmp_path, Shifts).roles) == ["cook", "guard"]


@pytest.mark.parametrize(
    ("model", "complaint"),
    [({"use_lstm": True}, "has no memory"), ({"fcnet_use_layernorm": True}, "LayerNorm")],
)
def test_what_cannot_be_read_is_named(tmp_path, model, complaint):
    runner = runner_for(PPOConfig().environment("CartPole-v1").rl_module(model_config=model))
    with pytest.raises(simhitch.InputError, match=complaint):
        exported(runner.module, tmp_path, "CartPole-v1")
