"""A policy with memory: what it keeps, and for whom."""

import json

import gymnasium
import numpy as np
import pytest
from safetensors import safe_open

import simhitch
from simhitch import Choice, InputError, Real
from simhitch.contract import Role
from simhitch.policy import Layer, Memory, Policy, save_policy
from simhitch.policy.memory import LARGEST_INTEGRAL
from tests.many_agents import Shifts
from tests.random_policies import random_policy

ROLE = Role({"x": Real(-1, 1), "y": Real(-1, 1)}, {"u": Real(0, 10, rate=0.4), "k": Choice(2)})
READINGS = np.random.default_rng(0).uniform(-1, 1, (12, 3, 2))


class Drift(gymnasium.Env):
    """Its episodes differ in length, so that worlds begin anew at different times."""

    observation_space = action_space = gymnasium.spaces.Box(-99, 99, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.left = self.np_random.uniform(-9, 9, 1), self.np_random.integers(3, 9)
        return self.x, {}

    def step(self, action):
        self.x, self.left = self.x + action / 10, self.left - 1
        return self.x, float(action[0]), False, bool(self.left == 0), {}


def with_memory(role=ROLE):
    return Policy({"agent": random_policy(role, memory=True)})


def for_source(source):
    roles = simhitch.make(source).spec.roles
    return Policy({name: random_policy(role, memory=True) for name, role in roles.items()})


def played(policy, seed):
    env, total, done = Drift(), 0.0, False
    observation, _ = env.reset(seed=seed)
    policy.reset()
    while not done:
        observation, reward, _, done, _ = env.step(policy(observation))
        total += reward
    return total


def test_lags_delay_and_smooth_and_the_integral_is_bounded():
    memory = Memory(1, np.float32([5]), (1, 2), Layer(np.float32([[0.5]]), np.float32([0])))
    state = np.zeros((1, memory.size), np.float32)
    for reading, action in [(1, 6), (2, 7), (4, 8)]:
        seen = memory.observe(state, np.float32([[reading]]))
        state = memory.record(seen, np.float32([[reading]]), np.float32([[action]]))
    assert seen[0, :6].tolist() == [1, 7, 2, 6, 1, 5]
    assert state[0, :6].tolist() == [1, 8, 4, 7, 1.5, 5.5]
    for _ in range(200):
        state = memory.observe(state, np.float32([[1]]))
    assert state[0, memory.spans["integrals"]] == LARGEST_INTEGRAL


def test_it_remembers_until_it_is_reset():
    policy = with_memory()
    first = [policy(each) for each in READINGS[:, 0]]
    assert not np.array_equal(policy(READINGS[0, 0]), first[0])
    policy.reset()
    np.testing.assert_array_equal([policy.predict(each)[0] for each in READINGS[:, 0]], first)


def test_rows_of_a_batch_and_named_agents_each_have_their_own():
    policy, named = with_memory(), with_memory()
    for step, rows in enumerate(READINGS):
        alone = [named(row, agent=name) for name, row in zip("abc", rows, strict=True)]
        np.testing.assert_allclose(policy(rows), alone, rtol=1e-12, err_msg=str(step))
    named.reset(agent="a")
    fresh = with_memory()(READINGS[0, 0])
    assert np.array_equal(named(READINGS[0, 0], agent="a"), fresh)
    assert not np.array_equal(named(READINGS[0, 0], agent="b"), fresh)


def test_a_rate_limit_is_kept_from_the_first_step_on():
    policy = with_memory()
    moves = np.diff([6.25, *(policy(each)[0] for each in READINGS[:, 0])])
    assert np.abs(moves).max() == pytest.approx(0.4 * 0.5, rel=1e-5)


def test_predict_leaves_a_state_that_it_is_given_to_the_caller():
    policy = with_memory()
    first, state = policy.predict(READINGS[0], None)
    second, _ = policy.predict(READINGS[0], state, episode_start=[False, True, False])
    assert (first == second).all(axis=1).tolist() == [False, True, False]
    np.testing.assert_array_equal(policy.predict(READINGS[0], state, [0, 1, 0])[0], second)
    np.testing.assert_array_equal(policy.predict(READINGS[0], state=None)[0], first)


def test_sb3s_evaluate_policy_gets_the_right_returns():
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Numbered(Drift):
        def __init__(self, first):
            self.seeds = iter(range(first, first + 9))

        def reset(self, **_):
            return super().reset(seed=next(self.seeds))

    policy, envs = for_source(Drift), DummyVecEnv([lambda: Numbered(0), lambda: Numbered(10)])
    returns, _ = evaluate_policy(policy, envs, 6, return_episode_rewards=True, warn=False)
    due = [played(policy, seed) for seed in (0, 1, 2, 10, 11, 12)]
    assert sorted(returns) == pytest.approx(sorted(due), rel=1e-5)


@pytest.mark.parametrize("how", [{"worlds": 1}, {"worlds": 3}, {"worlds": 2, "workers": 1}])
def test_compare_and_record_keep_one_for_each_episode(tmp_path, how):
    policy = for_source(Drift)
    save_policy(policy, path := tmp_path / "policy.safetensors")
    simhitch.record(Drift, path, out=tmp_path / "data", episodes=7, **how)
    episodes = simhitch.load_dataset(tmp_path / "data").episodes
    due = [played(policy, int(seed)) for seed in episodes["seed"]]
    assert episodes["return"] == pytest.approx(due, rel=1e-6)
    compared = simhitch.compare(Drift, {"policy": path}, episodes=7, **how)
    assert compared["policy"].returns == pytest.approx(due, rel=1e-6)


def test_each_agent_has_its_own_from_when_it_arrives(tmp_path):
    guard = Role({"observation": Real(0, 100, shape=(1,))}, {"action": Real(-1, 1, shape=(2,))})

    class Guards(Shifts):
        hours = {"guard_0": (0, 3), "guard_1": (1, 9)}  # noqa: RUF012

        def action_space(self, agent):
            return super().action_space("guard")

    policy = with_memory(guard)
    simhitch.record(Guards, policy, out=tmp_path / "data", episodes=3, worlds=2)
    rows = simhitch.load_dataset(tmp_path / "data").columns()
    keys = zip(rows["episode"].tolist(), rows["agent"].tolist(), strict=True)
    due = [
        policy(x, agent=key) for key, x in zip(keys, rows["observation.observation"], strict=True)
    ]
    assert set(rows["agent"].tolist()) == {0, 1}
    np.testing.assert_allclose(rows["action.action"], due, atol=1e-6)


def test_a_policy_may_use_only_some_observed_fields():
    class Plant(simhitch.Model):
        x, y = simhitch.observed(-1, 1), simhitch.observed(-1, 1)
        u = simhitch.control(0, 10)
        horizon = 3

        def start(self, rng):
            self.x, self.y = 0.1, 0.2

        def advance(self, rng): ...

        def reward(self):
            return self.u

    policy = with_memory(Role({"y": Real(-1, 1)}, {"u": Real(0, 10)}))
    due = sum(policy({"x": 0.1, "y": 0.2})["u"] for _ in range(3))
    assert simhitch.compare(Plant, {"p": policy}, episodes=2)["p"].mean == pytest.approx(due)
    with pytest.raises(InputError, match="'x'"):
        policy({"x": 0.1})


@pytest.mark.parametrize(("memory", "version"), [(False, 1), (True, 2)])
def test_the_file_keeps_it_all_and_is_format_1_without_memory(tmp_path, memory, version):
    seen = {"x": (np.array(-0.1), np.array(0.2))}
    policy = Policy({"agent": random_policy(ROLE, memory, seen=seen)}, {"simulator": "a"})
    save_policy(policy, path := tmp_path / "policy.safetensors")
    with safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["simhitch.policy"])["format_version"] == version
    loaded = simhitch.load_policy(path)
    assert (loaded.of(None).seen, str(loaded.of(None).sample_time)) == (seen, "0.5 s")
    assert all(np.array_equal(loaded(each), policy(each)) for each in READINGS / 10)
