import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.examples.connectors.classes.protobuf_cartpole_observation_decoder import (
    ProtobufCartPoleObservationDecoder,
)
from ray.rllib.examples.envs.classes.cartpole_with_protobuf_observation_space import (
    CartPoleWithProtobufObservationSpace,
)
from ray.rllib.examples.envs.classes.utils.cartpole_observations_proto import CartPoleObservation

import simhitch
from simhitch.rllib import DecodeActions, EncodeObservations
from tests.envs import Nested, Unreliable


def observations(env, connector, **env_config):
    config = PPOConfig().environment(env, env_config=env_config).debugging(seed=0)
    config.env_runners(env_to_module_connector=lambda *_: connector())
    runner = SingleAgentEnvRunner(config=config)
    runner.module.set_state({name: 0 * each for name, each in runner.module.get_state().items()})
    episodes = runner.sample(num_episodes=3, explore=False)
    return runner.module.observation_space, np.concatenate([e.get_observations() for e in episodes])


def test_protobuf_cartpole_reads_as_with_the_examples_own_connector():
    env = CartPoleWithProtobufObservationSpace
    space, ours = observations(env, lambda: EncodeObservations(protobuf=CartPoleObservation))
    their_space, theirs = observations(env, ProtobufCartPoleObservationDecoder)
    assert space == their_space and len(ours) > 20
    np.testing.assert_array_equal(ours, theirs)


def test_protobuf_cartpole_trains_with_no_decoder_written(tmp_path):
    options = {"protobuf": CartPoleObservation, "horizon": 200, "settings": {"twin": False}}
    run = simhitch.train(CartPoleWithProtobufObservationSpace, tmp_path, steps=8000, **options)
    assert run.comparison["policy"].mean > 100


@pytest.mark.parametrize("multi_agent", [False, True])
def test_nested_spaces_pass_both_ways(multi_agent):
    class Configured(Nested):
        def __init__(self, config=None):
            super().__init__()

    flat = RLModuleSpec(action_space=DecodeActions.space(Nested().action_space))
    config = PPOConfig().environment(Configured, normalize_actions=False)
    config.env_runners(
        env_to_module_connector=lambda *_: EncodeObservations(multi_agent=multi_agent),
        module_to_env_connector=lambda *_: DecodeActions(multi_agent=multi_agent),
    )
    if multi_agent:
        config.environment(make_multi_agent(Configured), env_config={"num_agents": 2})
        config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
        flat = MultiRLModuleSpec(rl_module_specs={"p": flat})
    kind = MultiAgentEnvRunner if multi_agent else SingleAgentEnvRunner
    (episode,) = kind(config=config.rl_module(rl_module_spec=flat)).sample(num_episodes=1)
    episode = episode.agent_episodes[1] if multi_agent else episode
    seen, acted = episode.get_observations(), episode.get_actions()
    assert seen.shape == (6, 14 + 36) and abs(seen).max() <= 1
    np.testing.assert_allclose(seen[1:, 3:5], acted[:, 3:5].clip(-1, 1), atol=1e-6)  # the echo


def test_a_bad_observation_is_named():
    class Short(Unreliable):
        def __init__(self, config=None):
            super().__init__("nan observation", every=1)

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=0)

    with pytest.raises(simhitch.SimulatorError, match=r"'observation' is nan at \[1\]"):
        observations(Short, EncodeObservations)
