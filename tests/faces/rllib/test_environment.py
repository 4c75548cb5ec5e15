"""Through RLlib's own env runners, which need no Ray."""

import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

import simhitch
import simhitch.rllib
from simhitch.contract import TERMINATED, TRUNCATED
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.ledger import Ledger
from tests.envs import Counter, Doors, Nested
from tests.many_agents import Relay, Shifts

LIVES = []
"""For each episode, by role and agent: the rewards of its decisions, and its last status."""


def audited(source, **options):
    """The same source, with a ledger that listens to whatever RLlib does with it."""

    class Audited(Wrapper):
        def __init__(self, worlds):
            super().__init__(simhitch.make(source, worlds=worlds, **options))
            self.ledger, self.lives = Ledger(worlds), {}

        def reset(self, worlds, seeds, start=None):
            self.ledger.begin(worlds)
            self.lives |= {world: {} for world in worlds.tolist()}
            return self.enter(super().reset(worlds, seeds, start))

        def step(self, actions):
            return self.enter(super().step(actions))

        def enter(self, frame):
            from tests.faces.rllib.test_environment import LIVES

            for role, closed in self.ledger.enter(frame).items():
                rows = closed.outcome
                for world, agent, reward, status in zip(
                    rows.world, rows.agent, rows.reward, rows.status, strict=True
                ):
                    earlier, _ = self.lives[world].get((role, agent), ((), None))
                    self.lives[world][role, agent] = (*earlier, round(reward, 4)), status
            for role, rows in frame.deciding().items():
                self.ledger.decide(role, rows, {})
            LIVES.extend(
                sorted(self.lives[each].values()) for each in frame.worlds[frame.state != 0]
            )
            return frame

    return Audited


def life(episode):
    """RLlib gives both flags to an agent that terminates as time runs out. The first counts."""
    assert episode.is_done
    rewards = tuple(round(float(each), 4) for each in episode.get_rewards())
    return rewards, TERMINATED if episode.is_terminated else TRUNCATED


@pytest.mark.parametrize(
    ("source", "options", "worlds"),
    [
        (Counter, {}, 3),
        (Doors, {}, 2),
        (Nested, {}, 1),
        ("reactor", {}, 4),
        ("flock", {"boids": 3, "horizon": 5}, 1),
        (Shifts, {}, 1),
        (Relay, {}, 1),
        ("routing", {"agents": "node", "episode_length": 150}, 1),
        ("routing", {"agents": "flow", "episode_length": 150}, 1),
    ],
)
def test_an_env_runners_episodes_are_the_ledgers(source, options, worlds):
    config = simhitch.rllib.configure(PPOConfig(), audited(source, **options), worlds=worlds)
    config.env_runners(num_env_runners=0).debugging(seed=0)
    runner = (MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner)(config=config)
    for _ in range(3):
        LIVES.clear()
        for episode in runner.sample(num_episodes=worlds):
            agents = getattr(episode, "agent_episodes", {None: episode}).values()
            assert sorted(life(each) for each in agents if len(each)) in LIVES


def test_a_batched_simulator_stays_batched():
    config = simhitch.rllib.configure(PPOConfig(), "reactor", worlds=8)
    runner = SingleAgentEnvRunner(config=config)
    assert runner.env.unwrapped._envs.simulator.worlds == 8
    first = [each.get_observations(0) for each in runner.sample(num_timesteps=8)]
    assert len(np.unique(first, axis=0)) == 8


@pytest.mark.parametrize(
    ("config", "source", "complaint"),
    [
        (DQNConfig, "reactor", "one Choice"),
        (DQNConfig, Doors, "ignores masks"),
        (dict, Doors, "Alg"),
    ],
)
def test_what_rllib_cannot_represent_is_refused_before_ray_starts(config, source, complaint):
    with pytest.raises(simhitch.InputError, match=complaint):
        simhitch.rllib.configure(config(), source)
