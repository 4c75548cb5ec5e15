"""Short runs on tasks that are quick to learn. The long ones are in benchmarks/."""

import itertools

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import simhitch
from simhitch import InputError
from simhitch.execution.resolve import make
from simhitch.execution.runtime import Runtime
from simhitch.sources.source import Source
from simhitch.training.advantages import Trajectories, value_offset
from simhitch.training.checkpoint import load_checkpoint
from simhitch.training.learner import Problem
from simhitch.training.sb3 import sb3_learner
from simhitch.training.settings import Settings, choose_settings
from simhitch.training.warmup import warm_up
from tests.envs import Counter, Doors, Nested, Parcels, Thermostat, Unreliable
from tests.many_agents import Shifts
from tests.strategies import values_of

every_library = pytest.mark.parametrize("library", [None, "sb3", "rllib"])


def train(source, folder, steps, **keywords):
    return simhitch.train(
        source, folder, steps=steps, **{"check": False, "episodes": 10} | keywords
    )


@pytest.mark.parametrize(
    ("source", "algo", "library", "steps", "least"),
    [
        (Thermostat, "ppo", None, 8000, -15),  # at random: -67
        (Thermostat, "ppo", "sb3", 8000, -15),
        (Thermostat, "ppo", "rllib", 12_000, -15),
        (Thermostat, "sac", "sb3", 800, -25),
        (Counter, "dqn", "sb3", 600, 3),
        (Doors, "ppo", None, 2000, 10),
        (Doors, "ppo", "sb3", 2000, 10),
        (Doors, "ppo", "rllib", 2000, 10),
        (Parcels, "ppo", "sb3", 10_000, 8.5),
        (Parcels, "ppo", None, 10_000, 8.5),
        (Nested, "ppo", None, 2000, 5),
        (Nested, "ppo", "sb3", 2000, 5),
    ],
)
def test_it_learns(tmp_path, source, algo, library, steps, least):
    settings = {"gamma": 0.8, "twin": False}
    run = train(source, tmp_path, steps, algo=algo, library=library, settings=settings)
    assert run.comparison["policy"].mean >= least
    assert 0.9 * steps < run.steps <= steps


@every_library
def test_each_role_gets_a_policy(tmp_path, library):
    run = train(Shifts, tmp_path, 600, library=library)
    assert list(run.policy.roles) == ["cook", "guard"]
    assert run.policy([1.0], role="guard").shape == (2,)


def test_a_turn_based_game_is_learnt_with_its_masks(tmp_path):
    game = "pettingzoo.classic.tictactoe_v3:env"
    run = train(game, tmp_path, 1500)
    assert run.comparison["policy"].mean == 0  # an illegal move would cost one player only


@pytest.mark.parametrize(
    ("source", "algo"),
    [(Thermostat, "ppo"), (Parcels, "ppo"), (Nested, "ppo"), (Thermostat, "sac"), (Counter, "dqn")],
)
def test_the_numpy_policy_is_the_trained_one(source, algo):
    simulator, settings = make(source, worlds=2), Settings(algo, 300, worlds=2, rollout=200)
    problem = Problem(Source(source), Runtime(), simulator.spec, settings, seed=0)
    learner = sb3_learner(problem, simulator, warm_up(simulator, 0, 50, 50))
    learner.learn(0, 250)
    (model,), (policy,) = learner.roles.values(), learner.policies().values()
    observation = values_of(policy.role.observation, 200, seed=1)
    flat = model.codec.encode(observation)
    if not policy.action_codec.discrete:
        with torch.no_grad():  # `predict` would clip to bounds that PPO is not held to
            chosen = model.model.policy._predict(torch.from_numpy(flat), True).numpy()
    else:
        chosen = model.model.predict(flat, deterministic=True)[0]
    due = policy.action_codec.decode(chosen)
    got = policy.action_codec.from_scores(policy.scores(*policy.observe(observation, None)))
    learner.close()
    for name in due:
        np.testing.assert_allclose(got[name], due[name], rtol=1e-6, atol=1e-5)


def test_a_seed_repeats_a_run_and_workers_change_nothing(tmp_path):
    runs = [{"seed": 1}, {"seed": 1, "workers": 2}, {"seed": 2}]
    first, again, other = (
        train(Thermostat, tmp_path / str(n), 600, **each).policy([20.0])
        for n, each in enumerate(runs)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("algo", "library"), [("ppo", None), ("ppo", "sb3"), ("sac", "sb3"), ("ppo", "rllib")]
)
def test_resuming_restores_the_whole_state(tmp_path, algo, library):
    first = train(Thermostat, tmp_path, 300, algo=algo, library=library, horizon=5)
    before = load_checkpoint(tmp_path / "checkpoint.safetensors")
    assert any("optimizer" in name for name in before.state) and "agent/scaler/wish" in before.state
    train(Thermostat, tmp_path, first.steps, resume=True)
    after = load_checkpoint(tmp_path / "checkpoint.safetensors")
    assert after.state.keys() == before.state.keys()
    for name, array in before.state.items():
        np.testing.assert_array_equal(after.state[name], array)
    more = train(Thermostat, tmp_path, 600, resume=True)
    assert more.steps > 550 and more.comparison.spec.horizon == 5
    assert (
        load_checkpoint(tmp_path / "checkpoint.safetensors").curve[: len(before.curve)]
        == before.curve
    )


def test_a_folder_is_not_overwritten_unasked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty.*--resume or --overwrite"):
        train(Counter, tmp_path, 100)
    train(Counter, tmp_path, 100, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_tensorboard_gets_the_returns(tmp_path):
    train(Counter, tmp_path, 600, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert all(1 <= each.value <= 3 for each in events.Scalars("mean_return"))


def test_a_fault_that_would_spoil_training_stops_it_first(tmp_path):
    class Deaf(Counter):
        def step(self, action):
            return super().step(0)

    with pytest.raises(InputError, match=r"(?s)action-ignored.*--no-check"):
        train(Deaf, tmp_path / "run", 100, check=True)
    assert not (tmp_path / "run").exists()


def test_lost_episodes_are_counted_and_saved(tmp_path):
    run = train(Unreliable, tmp_path, 1500, workers=1, how="nan reward", every=20, check=True)
    assert run.lost == len(list((tmp_path / "faults").iterdir())) > 0


def test_repeated_failure_stops_the_run_after_saving(tmp_path):
    def wearing_out():
        env, calls = Counter(), itertools.count()
        step = env.step
        env.step = lambda action: step(action) if next(calls) < 400 else 1 / 0
        return env

    with pytest.raises(simhitch.SimulatorError, match="ZeroDivisionError"):
        train(wearing_out, tmp_path, 2000, worlds=1)
    assert 0 < simhitch.load_policy(tmp_path).about["steps"] <= 400


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"algo": "dqn"}, "needs an action that is one Choice"),
        ({"algo": "pop"}, "did you mean 'ppo'"),
        ({"settings": {"gama": 1}}, "did you mean 'gamma'"),
        ({"settings": {"gamma": 2}}, "from 0 to 1"),
        ({"library": "sb3", "ray": "local"}, "use --with rllib"),
        ({"library": "rllib", "algo": "sac"}, "trains with ppo"),
    ],
)
def test_bad_settings_are_refused(tmp_path, keywords, complaint):
    with pytest.raises(InputError, match=complaint):
        train(Thermostat, tmp_path, 100, **keywords)


def test_settings_follow_from_speed_and_can_be_overridden():
    spec = make(Thermostat).spec
    assert choose_settings(spec, 1e-5, {}).algo == "ppo"
    assert choose_settings(spec, 0.1, {}, library="sb3").algo == "sac"
    assert choose_settings(spec, 0.1, {}).steps < choose_settings(spec, 1e-5, {}).steps
    assert choose_settings(spec, 0.1, {"algo": "ppo", "rollout": 77}).rollout == 77


def test_sums_follow_each_agents_own_decisions():
    trajectories = Trajectories(episode=np.array([0, 0, 1, 0, 0]), agent=np.array([0, 1, 0, 0, 0]))
    rewards = np.array([1.0, 10, 100, 2, 4])
    assert trajectories.discounted_sums(rewards, 0.5).tolist() == [3, 10, 100, 4, 4]
    assert trajectories.following(rewards).tolist() == [2, 0, 0, 4, 0]
    assert value_offset(np.full(4, -1.0), np.full(4, 0.75)) == -4
