import gymnasium
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import simhitch
import simhitch.rllib
from tests.envs import Doors
from tests.many_agents import Shifts


def runner_for(config):
    torch.manual_seed(0)
    kind = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    return kind(config=config.env_runners(num_env_runners=0))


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
    applied = []

    class Noting(gymnasium.ActionWrapper):
        def action(self, action):
            applied.append(action)
            return action

    gymnasium.register("Noting-v0", lambda **_: Noting(gymnasium.make(source)))
    runner = runner_for(config().environment("Noting-v0"))
    (episode,) = runner.sample(num_episodes=1, explore=False)
    policy = exported(runner.module, tmp_path, source)
    np.testing.assert_allclose(policy(episode.get_observations()[:-1]), applied, atol=1e-5)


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
