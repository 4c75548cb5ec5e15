import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

import simhitch
from simhitch import InputError
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Actions


class Pickers(gymnasium.Env):
    observation_space = Tuple([Box(0, 9, (1,))] * 2)
    action_space = Tuple([Discrete(3)] * 2)

    def __init__(self, pay=list):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return (np.float32([0]), np.float32([0])), {}

    def step(self, action):
        self.steps += 1
        seen = tuple(np.float32([each]) for each in action)
        return seen, self.pay(action), False, self.steps == 2, {}


class OldPickers:
    """Lists of spaces, no info from `reset`, and a `done` for each agent."""

    def __init__(self):
        self.observation_space, self.action_space = [Box(0, 9, (1,))] * 2, [Discrete(3)] * 2

    def reset(self):
        self.steps = 0
        return [[0], [0]]

    def step(self, action):
        self.steps += 1
        return (
            [[each] for each in action],
            [action[0] * (self.steps == 1), action[1]],
            [True, self.steps == 2],
            {},
        )


def act(simulator, agents, actions):
    given = Actions([0] * len(agents), agents, {"action": actions})
    rows = simulator.step({"agent": given}).rows["agent"]
    return rows.reward.tolist(), rows.status.tolist()


def test_a_reward_for_each_entry_makes_them_agents():
    simhitch.assert_conforms(Pickers)
    with simhitch.make(Pickers) as simulator:
        assert simulator.spec.agents == {"agent": ("agent_0", "agent_1")}
        simulator.reset([0], [0])
        assert act(simulator, [0, 1], [1, 2]) == ([1, 2], [DECIDING] * 2)
        assert act(simulator, [0, 1], [2, 0]) == ([2, 0], [TRUNCATED] * 2)


def test_one_reward_is_one_agents_unless_the_user_says_otherwise():
    with simhitch.make(Pickers, pay=sum) as simulator:
        assert simulator.spec.agent_count == 1
    with simhitch.make(Pickers, pay=sum, agents="tuple") as simulator:
        simulator.reset([0], [0])
        assert act(simulator, [0, 1], [1, 2])[0] == [1.5, 1.5]
    with pytest.raises(InputError, match="one entry for each agent"):
        simhitch.make("CartPole-v1", agents="tuple")


def test_old_gyms_form_lets_agents_end_apart():
    with (
        pytest.warns(simhitch.MendWarning, match="old gym"),
        simhitch.make(OldPickers) as simulator,
    ):
        simulator.reset([0], [0])
        assert act(simulator, [0, 1], [1, 2]) == ([1, 2], [TERMINATED, DECIDING])
        assert act(simulator, [1], [1]) == ([1], [TERMINATED])
