"""Each declaration, on a plain model and on a batched one."""

from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import (
    Choice,
    InputError,
    MendWarning,
    SimulatorError,
    control,
    limit,
    observed,
    sample_time,
    state,
    steps,
    table,
    uncertain,
)
from simhitch.contract import AGENT, Actions, Limit, Rows
from tests.driving import reset, step


class Gain(simhitch.Model):
    dt = sample_time(2, "s")
    horizon = 10
    x = state(0, 100)
    k = uncertain(1, 3)
    y = observed(0, 100, of="x", setpoint="goal")
    goal = observed(10, 20, signal=steps(every=6))
    u = control(0, 10, typical=2)

    def start(self, rng):
        self.x = rng.uniform(40, 60)

    def advance(self, rng):
        self.x = self.k * self.u


@pytest.fixture(params=[False, True], ids=["plain", "batched"])
def make(request):
    def make(options=None, **members):
        model = type("Plant", (Gain,), members, batched=request.param)
        return simhitch.make(model, worlds=10, **options or {})

    return make


def first_rows(plant, episodes):
    batches = np.arange(episodes).reshape(-1, plant.worlds)
    return Rows.merge([plant.reset(range(plant.worlds), seeds).rows[AGENT] for seeds in batches])


def test_the_controller_sees_only_what_is_observed(make):
    plant = make(high=limit("x", high=70, chance=0.1))
    spec = plant.spec
    assert list(spec.roles[AGENT].observation) == ["y", "goal"]
    assert (list(spec.hidden), list(spec.uncertain)) == (["x"], ["k"])
    assert list(spec.start) == ["x", "k", "goal"]
    assert spec.limits == {"high": Limit("y", high=70, chance=0.1)}
    simhitch.assert_conforms(type("Plant", (Gain,), {}, batched=spec.batch > 32))


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_hidden_states_parameters_and_set_points_are_starts(make):
    plant = make()
    assert reset(plant, x=5, k=1.5, goal=12).y == 5
    seen = [step(plant, u=4) for _ in range(3)]
    assert [(each.y, each.time) for each in seen] == [(6, 2), (6, 4), (6, 6)]
    assert [each.goal == 12 for each in seen] == [True, True, False]


def test_a_parameter_is_drawn_evenly_unless_an_option_fixes_it(make):
    drawn = first_rows(make(), 400).hints["k"]
    assert np.quantile(drawn, [0, 0.5, 1]) == pytest.approx([1, 2, 3], abs=0.1)
    plant = make({"k": 2.5})
    reset(plant)
    assert step(plant, u=2).y == 5 and not plant.spec.uncertain
    with pytest.raises(InputError, match="k: it is 4, outside 1 to 3"):
        make({"k": 4})


def test_what_start_derives_follows_a_fixed_start(make):
    def start(self, rng):
        self.x = 50.0
        self._twice = 2 * self.x

    def advance(self, rng):
        self.x = self._twice

    plant = make(start=start, advance=advance)
    reset(plant, x=3)
    assert step(plant, u=0).y == 6


def test_a_start_without_effect_is_said(make):
    plant = make()
    reset(plant, x=3)
    with pytest.warns(MendWarning, match="the start 'x' changes only the first reading"):
        step(plant, u=0)


def test_noise_has_its_deviation_and_changes_no_other_draw(make):
    clean = first_rows(make(), 1000)
    noisy = first_rows(make(y=observed(0, 100, of="x", noise=0.5, setpoint="goal")), 1000)
    assert noisy.hints["true.y"].tolist() == clean.observation["y"].tolist()
    assert noisy.observation["goal"].tolist() == clean.observation["goal"].tolist()
    errors = noisy.observation["y"] - clean.observation["y"]
    assert np.quantile(errors, [0.025, 0.5, 0.975]) == pytest.approx([-0.98, 0, 0.98], abs=0.12)


@pytest.mark.parametrize(("delay", "due"), [(4, [0, 0, 1, 2]), (3, [0, 0.5, 1.5, 2.5])])
def test_a_reading_is_late(make, delay, due):
    late = observed(0, 100, of="x", delay=delay, setpoint=1)
    plant = make(y=late, start=lambda self, _: setattr(self, "x", 0.0))
    for _ in range(2):
        reset(plant, k=1)
        assert [step(plant, u=u).y for u in (1, 2, 3, 4)] == due


def test_a_control_moves_no_faster_than_its_rate(make):
    plant = make(u=control(0, 10, typical=2, rate=1.5))
    reset(plant, k=1)
    assert [step(plant, u=u).y for u in (10, 10, 10, 0, 6)] == [5, 8, 10, 7, 6]


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_tracking_reward_is_the_same_in_any_unit(make, unit):
    plant = make(
        y=observed(0, 100 * unit, of="x", setpoint=15 * unit),
        u=control(0, 10 * unit, typical=2 * unit),
    )
    reset(plant, k=2)
    rewards = [step(plant, u=7 * unit).reward for _ in range(2)]
    assert rewards == pytest.approx([-1 / 50 - 0.05, -1 / 50])


def test_ending_early_does_not_escape_the_tracking_error(make):
    plant = make(y=observed(0, 100, of="x", setpoint=9), terminated=lambda self: True)
    reset(plant, k=2)
    assert step(plant, u=2).reward == pytest.approx(-10 * 5 / 50)


@pytest.mark.parametrize(
    ("keywords", "due"),
    [
        ({}, [10, 10, 14, 18, 18, 18]),
        ({"interpolate": True}, [10, 12, 14, 18, 18, 18]),
        ({"period": 8}, [10, 10, 14, 18, 10, 10]),
    ],
)
def test_a_table_is_followed(make, tmp_path, keywords, due):
    (tmp_path / "goals.csv").write_text("time,goal\n0,10\n4,14\n6,18\n")
    plant = make(goal=observed(10, 20, signal=table(tmp_path / "goals.csv", **keywords)))
    seen = [reset(plant), *(step(plant, u=1) for _ in range(5))]
    assert [each.goal for each in seen] == pytest.approx(due)


def test_a_daily_tariff_holds_through_the_night(make, tmp_path):
    (tmp_path / "tariff.csv").write_text("time,goal\n06:00,20\n22:00,10\n")
    tariff = observed(10, 20, signal=table(tmp_path / "tariff.csv", period=24))
    plant = make(dt=sample_time(5, "h"), goal=tariff)
    seen = [reset(plant), *(step(plant, u=1) for _ in range(6))]
    assert [each.goal for each in seen] == [10, 10, 20, 20, 20, 10, 20]


def test_a_table_outside_its_fields_bounds_is_refused(make, tmp_path):
    (tmp_path / "goals.csv").write_text("time,goal\n0,10\n4,140\n")
    with pytest.raises(InputError, match=r"goals\.csv, at time 4: it is 140.0, outside 10 to 20"):
        make(goal=observed(10, 20, signal=table(tmp_path / "goals.csv")))


def test_episodes_start_all_over_a_long_table(make, tmp_path):
    (tmp_path / "days.csv").write_text("time,goal\n0,10\n20,11\n40,12\n60,13\n")
    signal = table(tmp_path / "days.csv", random_start=20)
    plant = make(goal=observed(10, 20, signal=signal))
    assert set(first_rows(plant, 50).observation["goal"]) == {10, 11, 12}


def test_a_function_of_time_is_a_hidden_disturbance(make):
    def advance(self, rng):
        self.x = self.load

    plant = make(load=state(0, 9, signal=lambda time: 1 + time), advance=advance)
    reset(plant)
    assert [step(plant, u=0).y for _ in range(4)] == [1, 3, 5, 7]
    with pytest.raises(SimulatorError, match=r"'load' has a bad signal: at time 10: .*outside"):
        step(plant, u=0)


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"y": observed(0, 1, of="X")}, r"Plant\.y: unknown attribute 'X'; did you mean 'x'"),
        ({"y": observed(0, 1, of="x[1]")}, r"Plant\.y: 'x' has no such entry"),
        ({"y": observed(0, 1, of="x", setpoint="gaol")}, "set point of 'y'.*did you mean 'goal'"),
        ({"y": observed(0, 1, of="x", noise=-1)}, r"Plant\.y: noise must be"),
        ({"y": observed(0, 1, of="x", delay=1e9)}, "sensor 'y': its delay is"),
        ({"y": observed(0, 1, of="x")}, "no reward; write one, or give .* a setpoint"),
        ({"y": observed(0, 1, of="x", rate=1)}, r"Plant\.y: only a control has a rate"),
        ({"k": uncertain(0)}, r"Plant\.k: .*needs a low and a high"),
        ({"goal": observed(signal=steps(6))}, "signal of 'goal': steps need a range"),
        ({"full": limit("z", high=1)}, r"Plant\.full: unknown attribute 'z'"),
        ({"other": sample_time(1)}, "dt and other are both sample times"),
    ],
)
def test_a_mistake_names_the_field_and_the_fix(make, members, complaint):
    with pytest.raises(InputError, match=complaint):
        make(**members)


def test_the_names_of_declarations_are_free_for_options():
    class Old(Gain):
        state, limit, signal, batched, tolerance, sample_time, derivatives = range(7)

        def reward(self):
            return self.limit + self.batched + self.tolerance

    plant = simhitch.make(Old, limit=10, batched=20, tolerance=30)
    reset(plant)
    assert step(plant, u=0).reward == 60


class Stock(simhitch.Model, batched=True):
    stock = observed(0, 100)
    order = control(Choice(3))
    horizon = 5

    def start(self, rng):
        self.stock = rng.integers(5, 10)
        self._mean = rng.uniform(1, 2)

    def advance(self, rng):
        demand = rng.poisson(self._mean) + rng.choice([0, 1], p=[0.9, 0.1])
        self.stock = np.maximum(self.stock + self.order - demand, 0)

    def reward(self):
        return -self.stock

    def terminated(self):
        return self.stock == 0

    def allowed(self):
        return {"order": [True, self.stock < 9, self.stock < 8]}


@pytest.mark.parametrize("source", [Stock, Path(__file__).parents[2] / "examples" / "quadtank.py"])
def test_batched_worlds_keep_the_contract(source):
    simhitch.assert_conforms(source)


def test_a_batched_model_steps_only_the_worlds_that_are_addressed():
    plant = simhitch.make(Stock, worlds=3)
    rows = plant.reset(range(3), range(3), {"stock": [50, 8, 70]}).rows[AGENT]
    assert rows.allowed["order"][1].tolist() == [True, True, False]
    plant.step({AGENT: Actions(np.array([2]), np.array([0]), {"order": [0]})})
    frame = plant.step({AGENT: Actions(rows.world, rows.agent, {"order": [0, 0, 0]})})
    assert frame.time.tolist() == [1, 1, 2]


def test_a_batched_value_of_the_wrong_shape_is_named():
    class Wrong(Stock):
        def reward(self):
            return np.zeros(7)

    plant = simhitch.make(Wrong)
    reset(plant)
    with pytest.raises(SimulatorError, match=r"'reward' has shape \(7,\), but must have \(1,\)"):
        step(plant, order=0)
