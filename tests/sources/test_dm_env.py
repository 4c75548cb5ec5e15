from collections import namedtuple

import dm_env
import numpy as np
import pytest
from dm_env import specs

import simhitch
from simhitch import Choice, InputError, Integer, Real
from simhitch.contract import TERMINATED, TRUNCATED
from tests.driving import reset, step

Command = namedtuple("Command", "valve flow")


class Weather:
    def __init__(self):
        self._random = np.random.RandomState(0)
        self.modern = np.random.default_rng()


class Dam(dm_env.Environment):
    """Opening the valve ends an episode, and so does the third step."""

    def __init__(self):
        self._task = Weather()

    def observation_spec(self):
        return {
            "rain": specs.Array((2,), float),
            "day": specs.BoundedArray((), np.int32, 0, 3),
            "wet": specs.Array((), bool),
        }

    def action_spec(self):
        return Command(specs.DiscreteArray(2), specs.BoundedArray((2,), np.float32, 0, [1, 2]))

    def reset(self):
        self.day = 0
        return dm_env.restart(self.observe())

    def step(self, action):
        for spec, value in zip(self.action_spec(), action, strict=True):
            spec.validate(value)
        self.day += 1
        if action.valve:
            return dm_env.termination(1.0, self.observe())
        return (dm_env.truncation if self.day == 3 else dm_env.transition)(0.5, self.observe())

    def observe(self):
        rain = np.array([self._task._random.rand(), self._task.modern.random()])
        return {"rain": rain, "day": np.int32(self.day), "wet": rain[0] > 0.5}


def test_specs_become_fields_and_the_discount_tells_the_ending():
    with simhitch.make(Dam) as simulator:
        role = simulator.spec.roles["agent"]
        assert role.observation == {
            "rain": Real(shape=(2,)),
            "day": Integer(0, 3),
            "wet": Choice(2),
        }
        assert role.action == {"0": Choice(2), "1": Real([0, 0], [1, 2])}
        reset(simulator)
        steps = [step(simulator, **{"0": 0, "1": [0, 2]}) for _ in range(3)]
        assert [(each.reward, each.status) for each in steps] == [(0.5, 0)] * 2 + [(0.5, TRUNCATED)]
        reset(simulator)
        assert step(simulator, **{"0": 1, "1": [0, 0]}).status == TERMINATED


def test_its_own_generators_follow_the_episodes_seed():
    simhitch.assert_conforms(Dam)
    with simhitch.make(Dam()) as simulator:
        first, other, again = (reset(simulator, seed).rain for seed in (1, 2, 1))
    assert first == again and not np.isin(first, other).any()


def test_text_is_refused_by_name():
    class Talking(Dam):
        def observation_spec(self):
            return {"remark": specs.StringArray(())}

    with pytest.raises(InputError, match="'remark' .* no fixed numeric shape"):
        simhitch.make(Talking)
