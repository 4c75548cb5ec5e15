from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import simhitch
from simhitch import InputError, SimulatorError
from simhitch.contract import TRUNCATED, Actions

EXAMPLE = Path(__file__).parents[2] / "examples" / "joint_flock.py"
TABLE = np.float32([[0, 0], [1, 50], [5, 1], [7, 2]])

pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")


class Joint(gymnasium.Env):
    def __init__(self, action_space=None, shape=TABLE.shape, table=TABLE, reward=6.0):
        self.observation_space = spaces.Box(-10, 60, shape)
        self.action_space = action_space or spaces.Box(-9, 9, (8,))
        self.table, self.reward = table, reward

    def reset(self, *, seed=None, options=None):
        return self.table, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.action = action
        return self.table, self.reward, False, True, {}


def first_rows(source=Joint, **options):
    return simhitch.make(source, agents="rows", **options).reset([0], [0]).rows["agent"]


def one_step(env, action):
    simulator = simhitch.make(env, agents="rows")
    rows = simulator.reset([0], [0]).rows["agent"]
    return simulator.step({"agent": Actions(rows.world, rows.agent, {"action": action})})


@pytest.mark.parametrize(
    "options",
    [{}, {"boids": 1}, {"boids": 7, "relative": True, "nearest": 2, "nearest_by": [0, 1]}],
)
def test_the_example_conforms(options):
    simhitch.assert_conforms(EXAMPLE, agents="rows", **options)


def test_each_sees_its_own_row_and_all_others():
    seen = first_rows().observation
    assert seen["own"].tolist() == TABLE.tolist()
    assert seen["others"].tolist() == [3] * 4
    for agent, others in enumerate(seen["others.row"].tolist()):
        assert sorted(others) == np.delete(TABLE, agent, axis=0).tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, TABLE[[2, 3, 3, 2]]),
        ({"nearest_by": 0}, TABLE[[1, 0, 3, 2]]),
        ({"nearest_by": [0], "relative": True}, TABLE[[1, 0, 3, 2]] - TABLE),
    ],
)
def test_only_the_nearest_are_seen(options, expected):
    assert first_rows(nearest=1, **options).observation["others.row"][:, 0] == pytest.approx(
        expected
    )


def test_fewer_others_than_nearest_are_all_seen():
    assert first_rows(nearest=6).observation["others"].tolist() == [3] * 4


@pytest.mark.parametrize(
    ("space", "parts"),
    [
        (spaces.Box(-9, 9, (8,)), np.arange(8).reshape(4, 2)),
        (spaces.Box(-9, 9, (4, 2)), np.arange(8).reshape(4, 2)),
        (spaces.Box(0, 9, (4,), np.int64), np.arange(4).reshape(4, 1)),
        (spaces.MultiDiscrete([5] * 4), np.arange(4)),
        (spaces.MultiDiscrete([2, 9] * 4), np.array([[0, 8], [1, 7], [0, 6], [1, 5]])),
        (spaces.MultiBinary(4), np.array([1, 0, 0, 1])),
    ],
)
def test_each_agent_sets_its_own_part_of_the_action(space, parts):
    env = Joint(space)
    one_step(env, parts)
    assert env.action.ravel().tolist() == parts.ravel().tolist()


@pytest.mark.parametrize(("reward", "shares"), [(6, [1.5] * 4), ([1, 2, 3, 4], [1, 2, 3, 4])])
def test_the_return_stays_the_environments_own(reward, shares):
    rows = one_step(Joint(reward=reward), np.zeros((4, 2))).rows["agent"]
    assert rows.reward.tolist() == shares
    assert (rows.status == TRUNCATED).all()


def test_a_joint_mask_is_split():
    class Masked(Joint):
        def action_masks(self):
            return np.eye(4, dtype=bool).ravel()

    allowed = first_rows(Masked(spaces.MultiDiscrete([4] * 4))).allowed
    assert allowed["action"].tolist() == np.eye(4).tolist()


def test_the_example_earns_the_same_with_and_without_rows():
    joint = simhitch.compare(EXAMPLE, lambda seen: np.zeros(6), episodes=5)
    split = simhitch.compare(EXAMPLE, f"{EXAMPLE}:do_nothing", episodes=5, agents="rows")
    assert split.controllers[0].returns == pytest.approx(joint.controllers[0].returns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (8,)}, r"shape \(N, k\), with a row for each agent, but Joint has .* \(8,\)"),
        ({"action_space": spaces.Box(-1, 1, (6,))}, r"\(4, m\) or \(4\*m,\).* \(6,\)"),
        ({"action_space": spaces.Discrete(4)}, r"\(4, m\) or \(4\*m,\)"),
        ({"action_space": spaces.MultiDiscrete([2, 2, 3, 3])}, "bounds of the action differ"),
        ({"nearest": 0}, "nearest must be a whole number"),
        ({"nearest": 1, "nearest_by": [2]}, "a column in nearest_by must be .* from 0 to 1"),
        ({"nearest_by": [0]}, "no effect without nearest"),
        ({"relative": "yes"}, "relative must be true or false"),
        ({"shape": (5000, 2), "action_space": spaces.Box(0, 1, (5000,))}, "--set nearest=6"),
    ],
)
def test_what_cannot_be_split_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        simhitch.make(Joint, agents="rows", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": TABLE[:3]}, r"'observation' has shape \(3, 2\), but is declared as \(4, 2\)"),
        ({"table": TABLE * [1, np.nan]}, r"'observation' is nan at \[0, 1\]"),
        ({"reward": [1, 2]}, r"'reward' has shape \(2,\)"),
    ],
)
def test_bad_values_are_named_as_the_environment_gave_them(options, message):
    with pytest.raises(SimulatorError, match=message):
        one_step(Joint(**options), np.zeros((4, 2)))


def test_a_joint_policy_is_refused_on_more_agents_and_a_shared_one_runs(tmp_path):
    brief = {"steps": 600, "worlds": 2, "episodes": 3, "check": False, "settings": {"warmup": 64}}
    joint = simhitch.train(EXAMPLE, tmp_path / "joint", **brief).policy
    with pytest.raises(InputError, match=r"joint policy.*simhitch train .* --set agents=rows"):
        simhitch.compare(EXAMPLE, joint, boids=10)
    shared = simhitch.train(EXAMPLE, tmp_path / "shared", agents="rows", **brief).policy
    (result,) = simhitch.compare(EXAMPLE, shared, boids=10, agents="rows", episodes=2).controllers
    assert (result.steps % 10 == 0).all()
    assert (result.returns > 0).all()
