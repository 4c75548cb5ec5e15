"""Episodes are paired and repeat, or the comparison says that they are not."""

import itertools
import random

import gymnasium
import numpy as np
import pytest

import simhitch
from simhitch.contract import AGENT, ENDED, TRUNCATED, Frame, Real, Rows, Simulator, Spec
from simhitch.encoding.codec import declared_scaling
from simhitch.policy import Network, Policy, RolePolicy
from simhitch.policy.memory import Memory
from simhitch.policy.network import Layer
from simhitch.randomness import global_generators
from tests.comparison.menagerie import Tank

pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
RUNS_ON = np.random.default_rng(0)


class Weather(gymnasium.Env):
    """Its luck comes in the last step, from the generator that `luck` names."""

    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Box(-9, 9, (1,))

    def __init__(self, luck="seeded", length=4):
        self.luck, self.length = luck, length
        self.own, self.days = np.random.default_rng(7), itertools.count()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        reward = float(action[0]) + (self._draw() if over else 0.0)
        return np.float32([min(self.steps, 99)]), reward, False, over, {}

    def _draw(self):
        return {
            "seeded": self.np_random.random,
            "numpy": np.random.random,
            "python": random.random,
            "own": self.own.random,
            "days": lambda: np.sin(next(self.days)),
            "shared": RUNS_ON.random,
        }[self.luck]()


def idle(observation):
    return [0.0]


def twice(source=Weather, controller=idle, episodes=12, **options):
    return simhitch.compare(source, controller, controller, episodes=episodes, **options)


def is_paired(comparison):
    one, other = (each.returns for each in comparison.controllers)
    return np.array_equal(one, other) and len(set(one)) == len(one)


@pytest.mark.parametrize("luck", ["numpy", "python"])
def test_a_late_draw_from_a_global_generator_depends_on_the_episode_alone(luck, monkeypatch):
    early = twice(luck=luck, worlds=1)
    monkeypatch.setattr(global_generators, "_WATCHED_CALLS", 3)
    random.seed(1)
    late = twice(luck=luck, worlds=5)
    assert is_paired(late) and late.to_json() == early.to_json() and not late.notes
    assert random.random() == random.Random(1).random()


def test_in_a_worker_too():
    assert is_paired(twice(luck="python", length=160, episodes=32, worlds=32, workers=1))


@pytest.mark.parametrize("draw", [np.random.random, random.random])
def test_so_does_a_controllers(draw, monkeypatch):
    monkeypatch.setattr(global_generators, "_WATCHED_CALLS", 3)
    comparison = twice(controller=lambda seen: [draw() if seen[0] == 3 else 0.0])
    assert is_paired(comparison) and not comparison.notes


@pytest.mark.parametrize("luck", ["own", "days"])
def test_copies_that_share_their_luck_are_not_taken_for_many_samples(luck):
    comparison = twice(luck=luck)
    assert is_paired(comparison)
    assert "not paired by their seeds" in str(comparison) and "one new copy" in str(comparison)


def test_nor_are_copies_of_the_callers_own_instance():
    returns = twice(Weather("own")).controllers[0].returns
    assert len(set(returns)) == len(returns)


@pytest.mark.parametrize(("luck", "worlds"), [("shared", None), ("own", 1)])
def test_other_luck_is_said_in_the_tables_the_json_and_the_verdict(luck, worlds):
    comparison = twice(luck=luck, worlds=worlds)
    (note,) = comparison.to_json()["notes"]
    assert "not paired" in note and note in str(comparison)
    assert note in simhitch.comparison.judge(comparison, "idle").lines


def test_a_controller_with_its_own_generator_or_a_shared_memory_is_named():
    calls = itertools.count()
    controllers = {
        "dice": lambda _: [RUNS_ON.random()],
        "counter": lambda _: [next(calls) % 7],
        "idle": idle,
        "random": "random",
    }
    notes = simhitch.compare(Weather, controllers, episodes=12).notes
    assert [each.split()[3] for each in notes] == ["dice", "counter"]


def test_no_more_worlds_are_open_than_asked_for(tmp_path):
    opened = [0]

    class Licensed(Weather):
        def __init__(self, length=4):
            super().__init__("own", length)
            opened.append(opened[-1] + 1)

        def close(self):
            opened.append(opened[-1] - 1)

    for worlds in (1, 3):
        twice(Licensed, worlds=worlds, sweep="length=2:3:2").episode(4)
        assert (max(opened), opened[-1]) == (worlds, 0)


class Drift(Simulator):
    spec = Spec.single("drift", {"x": Real(setpoint=0)}, {"push": Real(-1, 1)}, batch=4)

    def __init__(self, worlds, reuses=False):
        self.worlds, self.reuses = worlds, reuses
        self.x, self.steps, self.shown = np.zeros((3, worlds))

    def reset(self, worlds, seeds, start=None):
        self.x[worlds], self.steps[worlds] = np.sin(seeds), 0
        return self._frame(worlds)

    def step(self, actions):
        worlds = actions[AGENT].world
        self.x[worlds] += actions[AGENT].values["push"]
        self.steps[worlds] += 1
        return self._frame(worlds)

    def _frame(self, worlds):
        shown = self.shown[: len(worlds)] if self.reuses else np.zeros(len(worlds))
        shown[:] = self.x[worlds]
        over = (self.steps[worlds] > 3 + 9 * abs(shown)).astype(np.int8)
        rows = Rows(worlds, 0 * worlds, over * TRUNCATED, -abs(shown), {"x": shown})
        return Frame({AGENT: rows}, worlds, over * ENDED, self.steps[worlds])


def test_a_simulator_may_fill_the_same_array_anew():
    fresh, reusing = (
        twice(Drift, lambda seen: -0.1 * seen["x"], reuses=each).to_json() for each in (False, True)
    )
    assert fresh["controllers"] == reusing["controllers"] and not reusing["notes"]


def test_a_controller_may_reuse_its_array_and_write_to_its_observation():
    action = np.zeros(1)

    def untidy(seen):
        seen *= 0.5
        action[:] = seen + np.random.random()
        return action

    def tidy(seen):
        return 0.5 * seen + np.random.random()

    comparison = simhitch.compare(Weather, untidy, tidy, episodes=12)
    np.testing.assert_equal(comparison["untidy"].traces, comparison["tidy"].traces)
    assert not comparison.notes


def test_a_policys_memory_begins_afresh_in_each_episode_and_at_each_point_of_a_sweep():
    with simhitch.make(Tank) as simulator:
        role = simulator.spec.roles[AGENT]
    memory = Memory(1, np.zeros(1, np.float32), (1.0, 8.0))
    weights = np.linspace(-0.5, 0.3, memory.size, dtype=np.float32)[None]
    network = Network([Layer(weights, np.zeros(1, np.float32))])
    scaling = declared_scaling(role.observation)
    policy = Policy({AGENT: RolePolicy(role, scaling, 10.0, network, memory)})

    class Deployed:
        def __init__(self):
            policy.reset()

        def __call__(self, observation):
            return policy(observation)

    options = {"episodes": 7, "sweep": {"level": (0.5, 1.5, 2)}}
    batched = simhitch.compare(Tank, {"policy": policy}, worlds=3, **options)
    alone = simhitch.compare(Tank, {"policy": Deployed}, worlds=1, **options)
    assert not batched.notes and np.ptp(batched["policy"].returns)

    def returns(comparison):
        swept = [point.results[0].returns for point in comparison.sweep.points]
        return [comparison["policy"].returns, *swept]

    np.testing.assert_allclose(returns(batched), returns(alone), rtol=1e-4)
    assert "a memory that episodes share" in str(simhitch.compare(Tank, policy.__call__))
