import gymnasium
import numpy as np
import pytest

import simhitch
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Actions


class Script(gymnasium.Env):
    """Gives the listed infos in turn. The reward of step n is 10 ** (n - 1), and n is observed."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, infos):
        self.infos = infos

    def reset(self, *, seed=None, options=None):
        self.n = 0
        return np.float32([0]), self.infos[0]

    def step(self, action):
        self.n += 1
        over = self.n == len(self.infos) - 1
        return np.float32([self.n]), 10.0 ** (self.n - 1), over, False, self.infos[self.n]


class Counters(gymnasium.Env):
    """One of three counters is asked, at random, to name itself."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(3)
    possible_agents = (0, 1, 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.ask()

    def step(self, action):
        reward = float(action == self.asked)
        observation, info = self.ask()
        return observation, reward, False, False, info

    def ask(self):
        self.asked = self.np_random.integers(3)
        return self.asked, {"counter": self.asked, "action_mask": np.arange(3) >= self.asked}


def who(*names):
    return [{"who": name} for name in names]


def story(env, **options):
    """For each frame, its rows as (agent, status, reward)."""
    with simhitch.make(env, agents="info:who", **options) as simulator:
        frames = [simulator.reset([0], [0])]
        while rows := frames[-1].deciding().get("agent"):
            frames.append(simulator.step({"agent": Actions([0], rows.agent, {"action": [0]})}))
    tables = [frame.rows["agent"] for frame in frames]
    return [list(zip(rows.agent, rows.status, rows.reward, strict=True)) for rows in tables]


def test_a_reward_goes_to_the_actor_at_its_next_turn():
    assert story(Script(who("a", "b", "b", "a", None))) == [
        [(0, DECIDING, 0)],
        [(1, DECIDING, 0)],
        [(1, DECIDING, 10)],
        [(0, DECIDING, 1)],
        [(0, TERMINATED, 1000), (1, TERMINATED, 100)],
    ]


def test_a_time_limit_truncates_everyone():
    last = story(Script(who("a", "b", "a", "b")), horizon=2)[-1]
    assert last == [(0, TRUNCATED, 1), (1, TRUNCATED, 10)]


@pytest.mark.parametrize(
    ("earner", "rewards"),
    [("a", [11, 0]), (["a", "b"], [6, 5]), ({"a": -3, "b": 4}, [-2, 4]), (None, [1, 10])],
)
def test_info_can_say_who_earned_a_reward(earner, rewards):
    last = story(Script([*who("a", "b"), {"by": earner}]), credit="info:by")[-1]
    assert [reward for _, _, reward in last] == rewards


def test_a_shared_reward_is_split_among_those_present():
    last = story(Script(who("a", "b", None)), credit="shared")[-1]
    assert [reward for _, _, reward in last] == [6, 5]


def test_agents_leave_and_their_names_are_used_again():
    infos = [*who(7, 8), {"who": 7, "done": np.array([7])}, {"done": 8}]
    assert story(Script(infos), leaves="info:done")[2:] == [
        [(0, TERMINATED, 1), (2, DECIDING, 0)],
        [(1, TERMINATED, 10), (2, TERMINATED, 100)],
    ]


def test_declared_names_fix_the_numbers():
    infos = who(np.int64(2), "0", np.array([2]), None)
    assert [rows[0][0] for rows in story(Script(infos), names=3)] == [2, 0, 2, 0]


def test_a_reset_that_names_nobody():
    env = Script([{}, *who("a", None)])
    with pytest.warns(simhitch.MendWarning, match="first decision belongs to an agent of its own"):
        assert story(env)[-1] == [(0, TERMINATED, 1), (1, TERMINATED, 10)]
    env.who = "a"
    assert story(env)[-1] == [(0, TERMINATED, 10)]


def test_a_key_that_never_comes_is_noted():
    with pytest.warns(simhitch.MendWarning, match="info had no 'typo' in a whole episode"):
        story(Script(who("a", None)), credit="info:typo")


@pytest.mark.parametrize(
    ("infos", "options", "complaint"),
    [
        ([*who("a"), {"whom": "b"}, {}], {}, "unknown info key 'who'; did you mean 'whom'"),
        (who("a", None, None), {}, "who acts next: 'who' is None"),
        (who(["a", "b"], None), {}, "cannot name one agent"),
        (who("c", None), {"names": ["a", "b"]}, "unknown agent 'c'; choose from a, b"),
        ([*who(0), {"who": 0, "x": 0}, {}], {"names": 1, "leaves": "info:x"}, "cannot return"),
        (
            [*who("a"), {"who": "b", "x": "a"}, {"x": "a"}],
            {"credit": "info:x", "leaves": "info:x"},
            "'a' is credited after it has left",
        ),
        ([*who("a"), {"x": {"a": None}}], {"credit": "info:x"}, "'reward' is None"),
        ([], {"credit": "last"}, "credit must be 'actor', 'shared' or 'info:KEY'"),
        ([], {"names": ["a", "a"]}, "distinct names"),
    ],
)
def test_faults_are_named(infos, options, complaint):
    with pytest.raises(simhitch.SimhitchError, match=complaint):
        story(Script(infos), **options)


def test_it_conforms_and_keeps_masks():
    simhitch.assert_conforms(Counters, agents="info:counter", horizon=20)
    with simhitch.make(Counters, agents="info:counter", worlds=8) as simulator:
        assert simulator.spec.agents == {"agent": ("0", "1", "2")}
        rows = simulator.reset(range(8), range(8)).rows["agent"]
    np.testing.assert_array_equal(rows.agent, rows.observation["observation"])
    np.testing.assert_array_equal(rows.allowed["action"].sum(axis=1), 3 - rows.agent)
