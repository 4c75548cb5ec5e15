import math
from functools import partial

import numpy as np
import pytest

import simhitch
from simhitch import InputError
from simhitch.controllers.call import ControllerCall
from tests.envs import Thermostat

RULES = """
import numpy as np
from simhitch.contract import Controller


class Rule:
    def __init__(self, offset=0.0, seen=()):
        self.offset = offset + len(seen)
        if isinstance(seen, list):
            seen.append(1)

    def __call__(self, observation):
        return 25 + self.offset


def rule(observation, offset=0.0):
    return 25 + offset


def needy(observation, offset):
    return 25 + offset


class Batched(Controller):
    def __init__(self, offset=0.0):
        self.setting = 25 + offset

    def act(self, role, rows):
        return {"setting": np.full(len(rows), self.setting)}


made = Batched()
"""


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "rules (old)" / "rules.py"
    path.parent.mkdir()
    path.write_text(RULES)
    return path


def returns(controller):
    return simhitch.compare(Thermostat, controller, episodes=3).controllers[0].returns.tolist()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("shortest-path", {}),
        ("pid", {"gain": -2, "limit": -math.inf, "on": True, "table": {"a": (1, None)}}),
        (r"C:\Program Files (x86)\rule.py:Rule", {"file": "a:b(.py", "weights": [1e-9, 0.1]}),
        ("plant.rules:Tank.Rule", {"gain": 1.1}),
    ],
)
def test_a_call_is_read_as_it_was_written(name, arguments):
    call = ControllerCall(name, arguments)
    assert ControllerCall.parse(str(call)) == call


def test_numpys_numbers_are_written_as_literals():
    call = ControllerCall.parse(" rule.py:Rule (gain = 1, cap=5) ")
    tuned = ControllerCall(
        call.name, {**call.arguments, "gain": np.float64(1.1), "weights": [np.int64(2)]}
    )
    assert str(tuned) == "rule.py:Rule(gain=1.1, cap=5, weights=[2])"


@pytest.mark.parametrize("name", ["Rule", "rule", "needy", "Batched"])
def test_a_class_or_function_gets_its_arguments(rules, name):
    assert returns(f"{rules}:{name}(offset=2.5)") == returns(lambda observation: 27.5)


def test_no_episode_sees_what_another_did_to_an_argument(rules):
    assert returns(f"{rules}:Rule(seen=[])") == returns(f"{rules}:Rule()")


def test_a_partial_class_is_made_as_a_class_is():
    class Rising:
        def __init__(self, by):
            self.setting, self.by = 15, by

        def __call__(self, observation):
            self.setting += self.by
            return self.setting

    assert returns(partial(Rising, by=0)) == returns(lambda observation: 15)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("Rule(offset=open('ran', 'w'))", "offset is not a number"),
        ("Rule(offset=2*3)", "offset is not a number"),
        ("Rule(offset=high)", "quoted text"),
        ("Rule(1)", "needs its name"),
        ("Rule(offset=1, offset=2)", "name of its own"),
        ("Rule(offset=1, **{'offset': 1})", "name of its own"),
        ("Rule(offset=1", "never closed"),
        ("Rule()(offset=1)", "follows the closing bracket"),
        ("Rule(ofset=1)", "did you mean 'offset'"),
        ("rule(observation=1)", "first argument is the observation"),
        ("Batched(offset='high')", "raised TypeError.*rules.py, line"),
        ("made(offset=1)", "takes no arguments"),
    ],
)
def test_bad_arguments_are_named_and_never_evaluated(rules, monkeypatch, call, complaint):
    monkeypatch.chdir(rules.parent)
    with pytest.raises(InputError, match=complaint):
        returns(f"rules.py:{call}")
    assert not (rules.parent / "ran").exists()


def test_a_baseline_is_known_by_its_name_alone():
    with pytest.raises(InputError, match="unknown controller 'randm'; did you mean 'random'"):
        returns("randm(gain=2)")
    with pytest.raises(InputError, match="unknown option 'gain'"):
        returns("random(gain=2)")
