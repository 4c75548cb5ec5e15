"""The Gymnasium, vector and Stable-Baselines3 faces."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import DummyVecEnv

import simhitch
from simhitch import InputError
from tests.envs import Counter, Doors, Nested, Parcels, Thermostat

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("source", ["reactor", "flock", "Pendulum-v1", Nested, Parcels, Thermostat])
def test_each_librarys_own_checker_passes(source):
    check_env(simhitch.to_gymnasium(source), skip_render_check=True)
    env_checker.check_env(simhitch.to_gymnasium(source))


@pytest.mark.parametrize("name", ["Reactor", "Flock", "Routing"])
def test_a_built_in_is_registered(name):
    env = gymnasium.make(f"simhitch/{name}-v0")
    assert env.reset(seed=0)[0] in env.observation_space
    vector = gymnasium.make_vec(f"simhitch/{name}-v0", num_envs=2)
    assert vector.reset(seed=0)[0] in vector.observation_space


@pytest.mark.parametrize("name", ["Reactor", "Routing"])
@pytest.mark.parametrize("steps", [3, -1])
def test_make_vec_limits_episodes_as_time_limit_does(name, steps):
    def truncations(mode):
        envs = gymnasium.make_vec(f"simhitch/{name}-v0", 2, mode, max_episode_steps=steps)
        envs.reset(seed=0)
        idle = np.zeros(envs.action_space.shape, envs.action_space.dtype)
        return [envs.step(idle)[3].tolist() for _ in range(8)]

    ours = truncations("vector_entry_point")
    assert ours == truncations("sync")
    assert np.any(ours) == (steps > 0)


def test_make_collects_a_built_ins_pictures():
    env = gymnasium.make("simhitch/Flock-v0", render_mode="rgb_array_list")
    env.reset(seed=0)
    env.step(env.action_space.sample())
    assert [each.ndim for each in env.render()] == [3, 3]


def test_physical_units_in_declared_order_and_a_fixed_start():
    env = simhitch.to_gymnasium("reactor", normalize=False)
    observation, _ = env.reset(options={"start": {"cA": 0.8, "T": 60.0, "h": 0.7}})
    np.testing.assert_allclose(observation, [0.8, 60, 0.7], rtol=1e-6)
    scaled = simhitch.to_gymnasium(Thermostat)
    assert scaled.reset(options={"start": {"wish": 35}})[0].tolist() == [1]
    assert scaled.step(np.float32([0.5]))[1] == -5


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_autoreset_is_as_in_gymnasiums_own_vector(mode):
    ours = simhitch.to_vector(Counter, worlds=3, normalize=False, autoreset_mode=mode)
    theirs = SyncVectorEnv([Counter] * 3, autoreset_mode=mode)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for actions in np.random.default_rng(0).random((30, 3)) < 0.2:
        (*got, info), (*due, their_info) = ours.step(actions * 1), theirs.step(actions * 1)
        due[3] &= ~due[2]  # an episode ends in one way only
        for one, other in zip(got, due, strict=True):
            np.testing.assert_array_equal(one, other)
        assert str(info.get("final_obs")) == str(their_info.get("final_obs"))


def test_without_autoreset_the_caller_resets_some():
    envs = simhitch.to_vector(Counter, worlds=2, normalize=False, autoreset_mode="disabled")
    envs.reset(seed=0)
    ended = envs.step(np.array([1, 0]))[2]
    with pytest.raises(InputError, match="world 0 has no episode running"):
        envs.step(np.array([0, 0]))
    assert envs.reset(options={"reset_mask": ended})[0].tolist() == [[0], [1]]


def test_sb3_gets_final_observations_as_from_its_own_vector():
    ours, theirs = simhitch.to_sb3(Counter, worlds=2, normalize=False), DummyVecEnv([Counter] * 2)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).random((30, 2)) < 0.2:
        (*got, infos), (*due, their_infos) = ours.step(actions * 1), theirs.step(actions * 1)
        np.testing.assert_array_equal(np.column_stack(got), np.column_stack(due))
        for key in ("terminal_observation", "TimeLimit.truncated"):
            assert [each.get(key) for each in infos] == [each.get(key) for each in their_infos]


def test_sb3_trains_on_the_face_and_its_model_can_be_compared():
    model = MaskablePPO("MlpPolicy", simhitch.to_sb3(Doors, worlds=8), 3e-3, n_steps=32, seed=0)
    assert simhitch.compare(Doors, model.learn(2000), episodes=5).controllers[0].mean == 10


def test_a_flock_has_a_sub_environment_for_each_boid_and_worlds_differ():
    envs = simhitch.to_sb3("flock", worlds=2, boids=3, horizon=2)
    PPO("MlpPolicy", envs, n_steps=4, batch_size=24, seed=0).learn(24)
    first = envs.reset()
    assert len(first) == 6 and not np.array_equal(first[:3], first[3:])
    envs.step(np.zeros((6, 2)))
    assert all(info["TimeLimit.truncated"] for info in envs.step(np.zeros((6, 2)))[3])


@pytest.mark.parametrize(
    ("action", "complaint"), [([0.0], r"shape \(1,\), but must have"), ([0, np.nan], "is nan")]
)
def test_a_bad_action_is_never_applied(action, complaint):
    env = simhitch.to_gymnasium("reactor")
    env.reset(seed=0)
    with pytest.raises(simhitch.SimhitchError, match=complaint):
        env.step(action)


def test_a_face_that_would_change_the_problem_says_what_would_work():
    with pytest.raises(InputError, match="to_pettingzoo.*agents='team'"):
        simhitch.to_vector("routing")


def test_sb3s_own_ppo_pools_over_a_set():
    from stable_baselines3 import PPO

    from simhitch.sb3 import policy_kwargs

    env = simhitch.to_sb3("flock", neighbours="set", boids=9)
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=48, policy_kwargs=policy_kwargs(env))
    seen = env.reset()[4]
    shuffled = np.concatenate([seen[:1], seen[7:13], seen[1:7], seen[13:]])
    actions, _ = model.learn(1).predict(np.stack([seen, shuffled]), deterministic=True)
    assert (seen != shuffled).any() and actions[0] == pytest.approx(actions[1], abs=1e-6)


def test_sb3_gets_metrics_and_masks_with_every_reset_and_step():
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    ours = simhitch.to_sb3(taxi, worlds=2, metrics=["prob"], horizon=3)
    theirs = DummyVecEnv([lambda: gymnasium.make(taxi, max_episode_steps=3)] * 2)

    def check(got, due):
        for one, other in zip(got, due, strict=True):
            assert one["prob"] == other["prob"]
            assert one["action_mask"].tolist() == other["action_mask"].tolist()

    ours.seed(5), theirs.seed(5), ours.reset(), theirs.reset()
    check(ours.reset_infos, theirs.reset_infos)
    for _ in range(3):
        actions = ours.action_masks().argmax(axis=1)
        check(ours.step(actions)[3], theirs.step(actions)[3])
    masks = [each["action_mask"] for each in ours.reset_infos]
    np.testing.assert_array_equal(masks, ours.action_masks())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("flock", {}),
        (Parcels, {}),
        (Thermostat, {}),
    ],
)
def test_a_copy_of_a_face_runs_on_as_the_original_does(source, options, duplicate):
    def run(env):
        is_discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        for _ in range(4):
            action = env.action_masks().argmax() if is_discrete else env.action_space.high / 50
            observation, *rest = env.step(action)
            yield observation.tolist(), str(rest), env.action_masks().tolist()

    env = simhitch.to_gymnasium(source, **options)
    env.reset(seed=0)
    next(run(env))
    copied = duplicate(env)
    assert list(run(copied)) == list(run(env))
    assert copied.reset()[0].tolist() == env.reset()[0].tolist()
