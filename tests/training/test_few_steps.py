"""Training from a teacher, and in twins that it makes itself."""

import math

import gymnasium as gym
import numpy as np
import pytest

import simhitch
from simhitch.contract import InputError, Limit, Real, Spec
from simhitch.training import model_based
from simhitch.training.model_based import with_twin_chosen
from simhitch.training.settings import OWN, Settings


class Level(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    steps_taken = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = self.np_random.uniform(-1, 1), 0
        return np.float32([self.level]), {}

    def step(self, action):
        Level.steps_taken += 1
        self.level, self.steps = self.level + 0.3 * float(action[0]), self.steps + 1
        return np.float32([self.level]), -(self.level**2), False, self.steps == 20, {}


class Filtered:
    """A controller with a state, which a policy with no memory cannot copy."""

    mean = None

    def __call__(self, observation):
        self.mean = observation if self.mean is None else (self.mean + observation) / 2
        return np.clip(-1.5 * self.mean, -1, 1)


def quickly(out, **keywords):
    keywords = {"check": False, "episodes": 8, "workers": 0} | keywords
    return simhitch.train(Level, out, **keywords)


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("simhitch.training.run.write_run_report", lambda *_: None)


def test_a_run_from_a_controller_is_no_worse_and_has_it_as_a_rival(tmp_path):
    run = quickly(tmp_path, steps=4000, start_from=Filtered)
    (teacher,) = (each for each in run.comparison.controllers if "Filtered" in each.name)
    assert run.comparison["policy"].mean > 1.03 * teacher.mean
    assert run.steps <= 4000


def test_a_dataset_is_imitated_at_no_cost_in_steps(tmp_path):
    data = simhitch.record(Level, Filtered, tmp_path / "data", episodes=60)
    run = quickly(tmp_path / "run", steps=300, start_from=data.path, against={"rule": Filtered})
    assert run.comparison["policy"].mean > 1.05 * run.comparison["rule"].mean
    with pytest.raises(InputError, match="does not fit"):
        simhitch.train("CartPole-v1", tmp_path / "other", start_from=data, check=False)


def test_a_wrong_teacher_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="unknown controller 'pdi'"):
        quickly(tmp_path, start_from="pdi")
    with pytest.raises(InputError, match="leave out --with sb3"):
        quickly(tmp_path, start_from=Filtered, library="sb3")


def test_a_twin_learns_from_few_real_steps_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(model_based, "_ROUNDS", {1.0: (0.5, 20_000)})
    before = Level.steps_taken
    run = quickly(tmp_path, steps=600, settings={"twin": True}, against={"rule": Filtered})
    assert "fitting a twin to" in capsys.readouterr().err
    assert run.comparison["policy"].mean > run.comparison["rule"].mean
    assert run.comparison.spec.name == "Level"
    assert 550 < run.steps <= 600
    assert Level.steps_taken - before < 10_000  # with the verdict's

    monkeypatch.setattr(model_based.ModelBasedLearner, "learn", lambda *_: model_based.Iteration())
    again = quickly(tmp_path, steps=900, resume=True, against={"rule": Filtered})
    assert again.comparison["policy"].mean == pytest.approx(run.comparison["policy"].mean)


SPEC = Spec.single("p", {"y": Real()}, {"u": Real(0, 1)})
HIDDEN = Spec.single("p", {"y": Real()}, {"u": Real(0, 1)}, limits={"l": Limit("x", high=1)})
MANY = Spec("many", SPEC.roles, agents={"agent": ("a", "b")})


@pytest.mark.parametrize(
    ("steps", "speed", "spec", "given", "budget", "twin"),
    [
        (20_000, 1e-5, SPEC, {}, math.inf, True),
        (2000, 1e-5, SPEC, {}, math.inf, False),
        (2000, 1.0, SPEC, {}, 2000, True),
        (2000, 0.03, SPEC, {}, 60, False),
        (50_000, 1.0, SPEC, {}, math.inf, False),
        (20_000, 1.0, SPEC, {"epochs": 3}, math.inf, False),
        (20_000, 1.0, HIDDEN, {}, math.inf, False),
        (20_000, 1.0, MANY, {}, math.inf, False),
    ],
)
def test_a_twin_is_chosen_where_steps_are_few(steps, speed, spec, given, budget, twin):
    chosen = with_twin_chosen(Settings(steps=steps), spec, given, OWN, speed, budget)
    assert chosen.twin is twin
    assert chosen.steps <= steps


def test_a_twin_that_is_asked_for_and_impossible_is_refused():
    with pytest.raises(InputError, match="many has several agents"):
        with_twin_chosen(Settings(twin=True), MANY, {}, OWN, 1.0, math.inf)
