from functools import partial

import numpy as np
import pytest

import simhitch
from simhitch.contract import Controller, SimulatorError
from simhitch.controllers.call import ControllerCall
from simhitch.optimizing.scorer import Budget, Scorer
from simhitch.stepping.boundary import Wrapper
from tests.control_plants import Kiln, Tank


class Integrator:
    def __init__(self, gain):
        self.gain, self.sum = gain, 4.0

    def __call__(self, seen):
        self.sum += self.gain * (10 - seen["level"]) + np.random.normal(0, 0.1)
        return self.sum / (self.gain != 0.5) if self.gain < 1 else np.nan


class Batched(Controller):
    def __init__(self, inflow):
        self.inflow = inflow

    def act(self, role, rows):
        return {"inflow": np.full(len(rows), float(self.inflow))}


@pytest.mark.parametrize("worlds", [1, 5])
@pytest.mark.parametrize(
    "controllers",
    [
        [partial(Integrator, 0.1), partial(Integrator, 0.2)],
        [
            ControllerCall("pid", {"gain": 3, "derivative_time": 1, "feedforward": {"level": 0.1}}),
            ControllerCall("pid", {"gain": 1, "integral_time": 5, "bias": 2}),
        ],
        ["pid(gain=3, integral_time=5)", partial(Batched, 4), partial(Integrator, 0.1)],
    ],
)
def test_side_by_side_each_earns_what_it_earns_alone(controllers, worlds):
    scores = Scorer(simhitch.make(Tank, worlds=worlds), seed=3)(controllers, range(3))
    alone = simhitch.compare(Tank, controllers, episodes=3, seed=3).controllers
    np.testing.assert_allclose(scores.returns, [each.returns for each in alone])


@pytest.mark.parametrize(
    "broken", [partial(Integrator, 2), partial(Integrator), partial(Batched, "x"), "pid(gain='x')"]
)
def test_one_that_blows_up_costs_the_others_nothing(broken):
    scorer, good = Scorer(simhitch.make(Tank, worlds=4), seed=0), partial(Integrator, 0.1)
    scores = scorer([good, broken, good], range(2))
    assert list(scores.errors) == [1]
    assert np.isnan(scores.returns[1]).all()
    np.testing.assert_array_equal(scores.returns[[0, 2]], scorer([good] * 2, range(2)).returns)


def test_a_simulator_that_fails_as_a_whole_is_given_one_controller_at_a_time():
    class Brittle(Wrapper):
        def step(self, actions):
            if (actions["agent"].values["fuel"] > 10).any():
                raise SimulatorError("it burst")
            return super().step(actions)

    scorer = Scorer(Brittle(simhitch.make(Kiln, worlds=6)), seed=0)
    scores = scorer([f"constant(fuel={each})" for each in (1, 11, 9)], range(2))
    np.testing.assert_array_equal(scores.returns[:, 0], [2, np.nan, 18])
    assert scores.errors == {1: "it burst"}


def test_a_limits_excess_is_as_compare_measures_it():
    scores = Scorer(simhitch.make(Kiln, worlds=2), seed=0)(["constant(fuel=9)"], range(5))
    (alone,) = simhitch.compare(Kiln, "constant(fuel=9)", episodes=5).controllers
    np.testing.assert_allclose(scores.excess[0, :, 0], alone.limits["scorching"].excess)


def test_a_block_ends_when_its_share_is_spent_and_the_budget_is_never_passed():
    scorer = Scorer(simhitch.make(Kiln), seed=0)
    with scorer.spending(Budget(steps=101)):
        for share, due in (0.2, 20), (1, 100):
            with scorer.spending(share):
                while True:
                    scorer(["constant(fuel=1)"], scorer.fresh(1))
            assert scorer.steps == due
