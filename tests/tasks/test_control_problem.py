import shutil
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import InputError, Real, SimulatorError
from simhitch.contract import AGENT, Limit, SampleTime
from tests.driving import reset, step
from tests.sources.fmu.test_fmu import build

ROOT = Path(__file__).parents[2]
PLANTS = """
import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, MultiDiscrete
import simhitch
from simhitch import control, limit, observed, sample_time, state, uncertain

class Echo(gym.Env):
    '''Shows the two entries of its action, and a NaN that no task needs.'''
    observation_space = Box(-10, 10, (3,), np.float64)
    action_space = Box(-4, 4, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        return np.array([0, 0, np.nan]), {}

    def step(self, action):
        return np.array([*action, np.nan]), self.pay(action), False, False, {"heat": action[0] ** 2}

    def pay(self, action):
        return 7.0

class Objectives(Echo):
    def pay(self, action):
        return np.array([*action, 1.0])

class Switches(Echo):
    action_space = MultiDiscrete([2, 3])

    def action_masks(self):
        return np.array([1, 0, 0, 1, 1], bool)

class Dotted(gym.Env):
    '''Its fields are named as a field's keys are.'''
    action_space = Dict(pump=Dict(rate=Box(-4, 4, ())), fan=Box(-4, 4, ()))
    observation_space = Dict(pump=Dict(signal=Box(-4, 4, ())))

    def reset(self, *, seed=None, options=None):
        return {"pump": {"signal": 0.0}}, {}

    def step(self, action):
        return {"pump": {"signal": action["pump"]["rate"]}}, 0.0, False, False, {}

class Lag(simhitch.Model):
    dt = sample_time(2, "s")
    x = state(0, 10, shape=(2,))
    gain = uncertain(1, 2)
    y = observed(0, 10, shape=(2,), of="x", noise=1)
    z = observed(0, 10)
    u = control(0, 4, rate=0.5)
    hot = limit("z", high=3)

    def start(self, rng):
        self.x, self.z = np.array([4.0, 5.0]), 2.0

    def advance(self, rng):
        self.z = self.gain * self.u

    def reward(self):
        return 0.0

def miss(a, goal, time):
    return 100 * time - abs(a - goal)

def second(reward):
    return reward[1]

def ramp(time):
    return time / 10
"""
A = '[observation]\na = { of = "observation[0]" }\n'
U = '[action]\nu = { of = "action[0]" }\n'
NAMED = A + U + 'v = { of = "action[1]" }\n'


@pytest.fixture
def make(tmp_path):
    (tmp_path / "plants.py").write_text(PLANTS)

    def make(text, source="Echo"):
        path = tmp_path / "task.toml"
        path.write_text(f'source = "plants.py:{source}"\nhorizon = 9\n{text}\n')
        return simhitch.make(path)

    return make


def test_the_entries_of_anonymous_boxes_get_names(make):
    plant = make("""
        sample_time = "0.5 min"
        [observation]
        b = { of = "observation[1]", unit = "cm", setpoint = "observation[0]" }
        a = { of = "observation[0]" }
        [action]
        v = { of = "action[1]", low = 0 }
        u = { of = "action[0]", value = 3 }
        [limits]
        full = { of = "observation[1]", high = 1, chance = 0.1 }
    """)
    role = plant.spec.roles[AGENT]
    assert list(role.observation) == ["b", "a"] and role.action == {"v": Real(0, 4)}
    assert role.observation["b"] == Real(-10, 10, unit="cm", setpoint="a")
    assert plant.spec.limits == {"full": Limit("b", high=1, chance=0.1)}
    assert plant.spec.sample_time == SampleTime(0.5, "min")
    reset(plant)
    seen = step(plant, v=2)
    assert (seen.a, seen.b, seen.time, seen.reward) == (3, 2, 0.5, 7)


def test_a_rate_limit_counts_in_the_unit_of_the_sample_time(make):
    plant = make(f'sample_time = "5 s"\n{A}{U}v = {{ of = "action[1]", rate = 0.25 }}')
    reset(plant)
    assert [step(plant, u=0, v=4).hints["applied.v"] for _ in range(4)] == [1.25, 2.5, 3.75, 4]


@pytest.mark.parametrize("value", [2, 0, -1.5])
def test_an_unquoted_dotted_name_is_the_sources_field_if_it_has_one(make, value):
    tables = f"[observation]\npump.signal = {{ low = -3 }}\n[action]\npump.rate = {value}\n"
    plant = make(tables + "fan = { rate = 1 }", "Dotted")
    assert plant.spec.roles[AGENT].action == {"fan": Real(-4, 4, rate=1)}
    reset(plant)
    assert getattr(step(plant, fan=0), "pump.signal") == value


def test_a_sensor_is_late_and_the_limit_sees_the_truth(make):
    plant = make('sample_time = 2\n[observation]\na = { of = "observation[0]", delay = 4 }')
    reset(plant)
    seen = [step(plant, action=[u, 0]) for u in (1, 2, 3)]
    assert [(each.a, each.hints["true.a"]) for each in seen] == [(0, 1), (0, 2), (1, 3)]


@pytest.mark.parametrize("signal", ['"plants.py:ramp"', '"v.csv"', '{ table = "v.csv" }'])
@pytest.mark.parametrize("table", ["action", "state"])
def test_a_signal_drives_an_input_of_the_source(make, tmp_path, signal, table):
    (tmp_path / "v.csv").write_text("time,v\n0,0\n5,0.5\n10,1\n")
    line = f'v = {{ of = "action[1]", signal = {signal} }}\n'
    tables = U + (line if table == "action" else f"[state]\n{line}")
    plant = make(f'sample_time = "5 s"\n{tables}[observation]\nb = {{ of = "observation[1]" }}')
    assert (list(plant.spec.roles[AGENT].action), list(plant.spec.hidden)) == (["u"], ["v"])
    reset(plant)
    assert [step(plant, u=0).b for _ in range(3)] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("reward", "due"),
    [
        ("", -abs(1 - 3) / 10 - 0.05 * (1 / 4) ** 2),
        ('reward = "tracking"', -abs(1 - 3) / 10 - 0.05 * (1 / 4) ** 2),
        ('reward = "plants.py:miss"', 500 - abs(1 - 3)),
    ],
)
def test_a_set_point_of_the_tasks_own_is_what_the_reward_follows(make, reward, due):
    plant = make(f"""{reward}
        sample_time = "5 s"
        [observation]
        a = {{ of = "observation[0]", setpoint = "goal" }}
        goal = {{ low = 2, high = 4, signal = {{ every = 10 }} }}
    """)
    assert reset(plant, goal=3).goal == 3
    first, second = (step(plant, action=[1, 0]) for _ in range(2))
    assert first.reward == pytest.approx(due)
    assert first.goal == 3 != second.goal


def test_a_limit_may_be_of_what_is_not_observed(make):
    limits = '[limits]\nb = { of = "observation[1]", low = 0 }\nheat = { high = 5 }'
    plant = make(f'options = {{ metrics = ["heat"] }}\n{A}{limits}')
    reset(plant)
    assert step(plant, action=[3, -1]).hints == {"observation[1]": -1, "heat": 9}
    assert list(plant.spec.roles[AGENT].observation) == ["a"]


def test_a_models_own_declarations_outlive_a_task(make):
    plant = make(
        '[observation]\nx1 = { of = "x[1]" }\ny0 = { of = "y[0]" }\n'
        '[uncertain]\nk = { of = "gain", low = 1.5 }',
        "Lag",
    )
    assert plant.spec.roles[AGENT].action["u"].rate == 0.5
    assert plant.spec.limits == {"hot": Limit("z", high=3)}
    seen = reset(plant, k=2)
    assert (seen.x1, seen.hints["true.y0"]) == (5, 4) and seen.y0 != 4
    assert step(plant, u=4).hints["z"] == 2 * 3
    assert all(1.5 <= reset(plant, seed).hints["gain"] <= 2 for seed in range(9))


def test_a_mask_is_split_as_its_action_is(make):
    plant = make(NAMED, "Switches")
    allowed = plant.reset([0], [0]).rows[AGENT].allowed
    assert {name: mask[0].tolist() for name, mask in allowed.items()} == {
        "u": [True, False],
        "v": [False, True, True],
    }


@pytest.mark.parametrize(
    ("reward", "due"), [("[1, 0.5, -1]", 1 + 0.5 * 2 - 1), ('"plants.py:second"', 2)]
)
def test_a_vector_reward_is_weighed(make, reward, due):
    plant = make(f"reward = {reward}\n{A}", "Objectives")
    assert reset(plant).reward == 0
    assert [step(plant, action=[1, 2]).reward for _ in range(4)] == [due] * 4


@pytest.mark.parametrize(
    ("reward", "complaint"),
    [("", r"task file can weigh .* reward = \["), ("reward = [1, 2]", "3 parts, .* 2 weights")],
)
def test_a_vector_reward_says_what_it_needs(make, reward, complaint):
    plant = make(f"{reward}\n{A}", "Objectives")
    reset(plant)
    with pytest.raises(SimulatorError, match=complaint):
        step(plant, action=[1, 2])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('sample_time = "soon"', 'as in "5 s"'),
        ("sample_time = 0", "positive"),
        ("reward = [1, true]", "weights must be numbers"),
        ('[observation]\na = { of = "observation[3]" }', r"a: .*no such entry: .*\(3,\)"),
        ('[observation]\na = { of = "obs[0]" }', "a: unknown observation field 'obs'"),
        ("[observation]\na = { of = 0 }", "a: of must be a name in quotes"),
        (A + 'b = { of = "observation[1]", setpoint = "c" }', "set point of 'b': unknown"),
        (A + 'b = { of = "observation[1]", noise = -1 }', "b: noise must be a standard"),
        (A + 'b = { of = "observation[1]", rate = 1 }', r"rate has no meaning in \[observation"),
        (A + "b = { signal = { every = 5 } }", "signal of 'b': steps need a range"),
        (A + 'b = { signal = "steps(5)" }', "b: a signal is { every = 200 }"),
        (A + 'b = { signal = "b.csv" }', "signal of 'b': unknown file"),
        (A + "b = { signal = { every = 5, lo = 1 } }", "did you mean 'low'"),
        (A + "[state]\nacton = { signal = { every = 5 } }", "did you mean 'action'"),
        ("[observation]\nobservation = { signal = { every = 5 } }", "the source sets it"),
        (A + "[state]\na = {}", r"both \[observation\] and \[state\]"),
        (U, r"leaves out action\[1\]"),
        (U + "action = {}", "u and action both set"),
        (U + 'v = { of = "action[1]", high = 5 }', "v: the source takes only -4 to 4"),
        ("[uncertain]\nk = { low = 0, high = 1 }", "unknown start field 'k'"),
        (A + '[limits]\nfull = { of = "A", high = 1 }', r"\[limits\] full: .*did you mean 'a'"),
        (A + "[limits]\na = { max = 1 }", r"\[limits\] a: unknown key 'max'"),
        (A + "[limits]\na = { high = 1, chance = 5 }", "a share of episodes"),
        (A + "[limits]\na = 16", r"\[limits\] a: write it as in"),
        ('reward = "tracking"\n' + A, "give an observed field a setpoint"),
    ],
)
def test_a_mistake_is_named_with_its_place(make, text, complaint):
    with pytest.raises(InputError, match=rf"task\.toml: .*{complaint}"):
        make(text)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('sample_time = "3 s"', "the source's is 2 s"),
        ("[action]\nu = { rate = 1 }", "u: the source allows a rate of at most 0.5"),
        ('[action]\nu = { rate = "slow" }', r"\[action\] u: rate must be a number"),
        ('[start]\nx0 = { of = "x[0]", value = 1 }', "x0: it must be all of 'x'"),
    ],
)
def test_a_task_cannot_contradict_its_source(make, text, complaint):
    with pytest.raises(InputError, match=complaint):
        make(text, "Lag")


def proportional(seen):
    return {"pump": 3 + 3 * (seen["target"] - seen["level"])}


def test_the_unedited_gymnasium_tanks_get_loop_figures():
    task = ROOT / "benchmarks" / "plants" / "quadtank.toml"
    simhitch.assert_conforms(task)
    found = simhitch.compare(task, {"p": proportional}, episodes=3)["p"]
    assert found.loops and list(found.limits) == ["overflow"]


@pytest.fixture(scope="module")
def tanks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tanks")
    for name in ("tanks.py", "tanks.toml"):
        shutil.copy(ROOT / "examples" / "fmu" / name, folder)
    build("pythonfmu", folder / "tanks.py")
    return folder


def test_the_tanks_as_an_fmu_move_as_the_model_does(tanks):
    with simhitch.make(tanks / "tanks.toml") as fmu:
        assert list(fmu.spec.roles[AGENT].loops) == ["level1", "level2"]
        given = {"split1": 0.6, "split2": 0.7, "leak": 0.02, "target": [11, 14]}
        reset(fmu, initial1=12, initial2=13, **given)
        *_, seen = (step(fmu, pump1=2, pump2=5) for _ in range(10))
    model = simhitch.make(ROOT / "examples" / "quadtank.py")
    reset(model, h=[12, 13, 1.8, 1.4], split=[0.6, 0.7], leak=0.02, leak_time=0, target=[11, 14])
    *_, due = (step(model, pump=[2, 5]) for _ in range(10))
    levels = [seen.hints[name] for name in ("true.level1", "true.level2", "h3", "h4")]
    np.testing.assert_allclose(levels, due.hints["h"], atol=0.03)
    assert (seen.time, seen.reward) == (due.time, pytest.approx(due.reward, abs=0.005))


def test_an_fmus_outputs_are_observed_whatever_else_the_task_reads(tanks):
    (tanks / "r.py").write_text("def reward(split1): return split1")
    text = 'source = "Tanks.fmu"\nreward = "r.py"\nsample_time = "0.1 min"\nhorizon = 2\n'
    (tanks / "bare.toml").write_text(text + "[limits]\nsplit2 = { high = 1 }")
    with simhitch.make(tanks / "bare.toml") as fmu:
        assert list(fmu.spec.roles[AGENT].observation) == ["h1", "h2", "h3", "h4"]
        reset(fmu)
        seen = step(fmu, v1=0, v2=0, leak=0)
    assert (seen.reward, seen.time, seen.hints) == (0.7, 0.1, {"split2": 0.6})
    with pytest.raises(InputError, match=r"sample_time is 0\.1 min, but step_size is 5"):
        simhitch.make(tanks / "bare.toml", step_size=5)
