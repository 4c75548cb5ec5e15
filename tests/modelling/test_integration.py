"""Models with `derivatives`, against SciPy's integrators."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import simhitch
from simhitch import InputError, SimulatorError, control, metric, observed, sample_time, state
from simhitch.contract import AGENT, Actions
from tests.driving import reset, step

QUADTANK = Path(__file__).parents[2] / "examples" / "quadtank.py"


def pendulum(x, u):
    return [x[1], u - np.sin(x[0]) - 0.1 * x[1]]


def van_der_pol(x, u):
    return [x[1], 1000 * (1 - x[0] ** 2) * x[1] - x[0] + u]


def robertson(x, u):
    slow, fast = 0.04 * (1 + u) * x[0] - 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
    return [-slow, slow - fast, fast]


def model_of(rates, first, dt, **keywords):
    class Plant(simhitch.Model, **keywords):
        clock = sample_time(dt)
        x = observed(shape=(len(first),))
        u = control(0, 1)

        def start(self, rng):
            self.x = first

        def derivatives(self):
            return {"x": rates(self.x.T, self.u)}

        def reward(self):
            return 0.0

    return Plant


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("tolerance", "within"), [(1e-3, 1e-2), (None, 1e-5), (1e-10, 2e-9)])
@pytest.mark.parametrize(
    ("rates", "first", "dt"),
    [(pendulum, [3.0, 0.0], 1), (van_der_pol, [2.0, 0.0], 50), (robertson, [1.0, 0.0, 0.0], 2)],
)
def test_it_agrees_with_scipy(rates, first, dt, tolerance, within, batched):
    plant = simhitch.make(model_of(rates, first, dt, tolerance=tolerance, batched=batched))
    due = reset(plant).x
    for u in (0.0, 1.0, 0.3):
        solved = solve_ivp(
            lambda _, x, u=u: rates(x, u), (0, dt), due, "LSODA", rtol=1e-12, atol=1e-16
        )
        due = solved.y[:, -1]
        np.testing.assert_allclose(step(plant, u=u).x, due, rtol=within, atol=within * 1e-3)


def test_a_stiff_system_takes_few_evaluations():
    calls = []

    def lag(x, u):
        calls.append(u)
        return [1e7 * (x[1] - x[0]), u - x[1]]

    plant = simhitch.make(model_of(lag, [0.0, 0.0], 1))
    reset(plant)
    assert step(plant, u=1).x == pytest.approx([1 - math.exp(-1)] * 2, rel=1e-5)
    assert len(calls) < 1500  # an explicit method would need 20 million


@pytest.mark.parametrize("batched", [False, True])
def test_a_world_does_not_depend_on_the_others_even_if_they_are_stiff(batched):
    def rates(x, u):
        return [1e6 * u * (x[1] - x[0]), -x[1]]

    def ends(inputs):
        plant = simhitch.make(model_of(rates, [0.0, 1.0], 1, batched=batched), worlds=len(inputs))
        rows = plant.reset(range(len(inputs)), [0] * len(inputs)).rows[AGENT]
        actions = {AGENT: Actions(rows.world, rows.agent, {"u": inputs})}
        return [plant.step(actions) for _ in range(2)][-1].rows[AGENT].observation["x"].tolist()

    inputs = [1e-6, 1.0, 5e-6]
    assert ends(inputs) == [ends([each])[0] for each in inputs]


class Drain(simhitch.Model):
    dt = sample_time(1, "min")
    h = state(0, 4, clip=True)
    level = observed(0, 4, of="h", setpoint=1)
    inflow = control(0, 9)
    drained = metric()

    def start(self, rng):
        self.h = 1.0

    def derivatives(self):
        return {"h": self.inflow - math.sqrt(self.h), "drained": math.sqrt(self.h)}


@pytest.mark.parametrize("clip", [True, False])
def test_a_tank_runs_dry_as_its_closed_form_says(clip):
    tank = simhitch.make(type("Tank", (Drain,), {"h": state(0, 4, clip=clip)}))
    reset(tank)
    seen = [step(tank, inflow=0) for _ in range(3)]
    assert [each.level for each in seen] == pytest.approx([0.25, 0, 0], abs=1e-5)
    assert seen[-1].metrics["drained"] == pytest.approx(1, abs=1e-4)
    assert step(tank, inflow=9).level == 4 if clip else step(tank, inflow=9).level > 4


@pytest.mark.parametrize("batched", [False, True])
def test_what_derivatives_sets_is_of_the_final_state(batched):
    class Metered(Drain, batched=batched):
        outflow = observed(0, 2)

        def start(self, rng):
            self.h = self.outflow = 1.0

        def derivatives(self):
            self.outflow = np.sqrt(self.h)
            return {"h": self.inflow - self.outflow}

    tank = simhitch.make(Metered)
    reset(tank)
    assert step(tank, inflow=0).outflow == pytest.approx(0.5, abs=1e-5)


def test_the_sample_time_is_an_option():
    tank = simhitch.make(Drain, dt=0.5)
    reset(tank)
    seen = step(tank, inflow=0)
    assert (seen.time, seen.level) == (0.5, pytest.approx(0.75**2))


@pytest.mark.parametrize(
    ("derivatives", "complaint"),
    [
        (lambda self: 1.0, "must return a dict"),
        (lambda self: {"H": 1.0}, "unknown state 'H'; did you mean 'h'"),
        (lambda self: {"level": 1.0}, "unknown state 'level'"),
        (lambda self: {"h": [1, 2]}, r"derivative of h' has shape \(2,\)"),
        (lambda self: {"h": math.log(-self.h)}, "derivatives.. raised ValueError"),
        (lambda self: {"h": math.nan}, "cannot be integrated past h = 1"),
    ],
)
def test_bad_derivatives_are_named(derivatives, complaint):
    tank = simhitch.make(type("Tank", (Drain,), {"derivatives": derivatives}))
    reset(tank)
    with pytest.raises(SimulatorError, match=complaint):
        step(tank, inflow=0)


def test_derivatives_need_a_sample_time():
    with pytest.raises(InputError, match=r"needs a line such as dt = sample_time"):
        simhitch.make(type("Tank", (Drain,), {"dt": None}))


def test_the_example_is_the_gymnasium_plant():
    from benchmarks.plants.quadtank import Env

    plant = Env()
    plant.reset(seed=0)
    example = simhitch.make(QUADTANK)
    given = {"split": plant.splits, "leak": plant.leak, "leak_time": 5 * plant.leak_at}
    reset(example, h=plant.h, **given)
    for pump in np.random.default_rng(0).uniform(2, 4, (120, 2)):
        plant.step(pump)
        # The plant's own error is that of Euler's method.
        np.testing.assert_allclose(step(example, pump=pump).hints["h"], plant.h, atol=0.03)


def test_a_tank_near_empty_takes_few_evaluations():
    calls = []

    class Counted(Drain, tolerance=1e-4):
        def derivatives(self):
            calls.append(self.h)
            return super().derivatives()

    tank = simhitch.make(Counted)
    reset(tank)
    levels = [step(tank, inflow=inflow).level for inflow in [0, 0, 0, 0.01, 0.5] * 4]
    assert levels[3] == pytest.approx(0.01**2, abs=1e-4)
    assert len(calls) < 100 * len(levels)
