"""What `train` says at its end, and how a run's length and best policy are chosen."""

import math
import re

import numpy as np
import pytest

import simhitch
from simhitch import InputError, control, observed
from simhitch.training.evaluation import Evaluation
from simhitch.training.schedule import Schedule
from simhitch.training.settings import Settings


class Dose(simhitch.Model):
    """The same dose is always right, so no policy can beat the best constant."""

    colour = observed(0, 1)
    dose = control(0, 10)
    horizon = 2
    minutes = 0

    def start(self, rng):
        self.colour = rng.uniform()

    def advance(self, rng):
        pass

    def reward(self):
        return self.minutes - abs(self.dose - 9.5)


def train(folder, steps=1500, **keywords):
    return simhitch.train(Dose, folder, steps=steps, check=False, **keywords)


def test_the_verdict_says_to_use_a_rival_that_is_better(tmp_path):
    run = train(tmp_path, settings={"learning_rate": 1e-5})
    assert not run.verdict.wins and run.verdict.lines[0].startswith("Use the rival, constant")
    rival = simhitch.load_policy(tmp_path / "rival.safetensors")
    assert rival({"colour": 0.5})["dose"] == pytest.approx(9.5, abs=0.5)
    assert "Use the rival, constant" in (tmp_path / "report.html").read_text()


def test_the_users_rivals_replace_the_tuned_ones(tmp_path):
    with pytest.raises(InputError, match="no_such"):
        train(tmp_path, against="no_such")
    assert not any(tmp_path.iterdir())
    run = train(tmp_path, against={"none": lambda seen: {"dose": 0}}, minutes=7)
    assert run.verdict.wins and run.verdict.rival == "none"
    assert run.comparison["none"].mean == 2 * (7 - 9.5)  # the source had an option of that name


def test_of_several_seeds_the_best_is_kept_and_can_go_on(tmp_path):
    run = train(tmp_path, 3000, seeds=2, seed=4, against="random")
    line = run.verdict.lines[-1]
    means = {int(seed): float(mean) for mean, seed in re.findall(r"(\S+) \(seed (\d)\)", line)}
    assert means.keys() == {4, 5} and means[4] != means[5]
    assert run.policy.about["seed"] == max(means, key=means.get)
    assert train(tmp_path, 3100, resume=True).steps > run.steps


def test_a_budget_by_the_clock_ends_a_run_that_would_not_end(tmp_path):
    run = simhitch.train("CartPole-v1", tmp_path, steps=10**9, minutes=0.01, check=False)
    assert 0 < run.steps < 10**7


def steps_taken(returns, stop_early=True):
    """Of a run of 10,000 planned steps, whose evaluation after n steps gives `returns(n)`."""
    schedule, steps = Schedule(Settings(steps=10_000, stop_early=stop_early), 0, 0, math.inf), 0
    while schedule.steps_left > 0:
        schedule.advance(100)
        steps += 100
        if schedule.is_evaluation_due:
            schedule.note(Evaluation(returns(steps) + np.arange(8.0), 0, 1))
    return steps


def test_a_run_lasts_while_it_improves():
    assert steps_taken(lambda n: -100 - max(2000 - n, 0)) < 7000
    assert steps_taken(lambda n: -1e6 / n) > 15_000
    assert steps_taken(lambda n: 1e7 - 1e6 / n) > 10_000  # a constant hides no gain
    assert steps_taken(lambda n: -100, stop_early=False) == 10_000


def test_one_more_crossing_does_not_outweigh_a_far_better_return():
    early, spread = Evaluation(np.full(8, -100.0), 0, 1), np.arange(8.0)
    assert not Evaluation(spread, 1, 1).is_worse_than(early)
    assert Evaluation(spread, 5, 1).is_worse_than(early)
    assert not early.is_worse_than(Evaluation(spread, 1, 1))  # and a later one may be the safer


def test_a_policy_that_has_got_worse_is_not_the_one_saved(tmp_path):
    first = train(tmp_path, 4000, worlds=64, against="random")  # enough to evaluate well
    settings = {"learning_rate": 3.0, "clip_range": 100.0}
    worse = train(tmp_path, 4300, resume=True, settings=settings, against="random")
    assert worse.steps > first.steps
    assert worse.comparison["policy"].mean >= first.comparison["policy"].mean - 0.01
