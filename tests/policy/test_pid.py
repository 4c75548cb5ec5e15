import numpy as np
import pytest

import simhitch
from simhitch.contract import Choice, InputError, Integer, Real, Role, SampleTime
from simhitch.policy import Pid, PidLoop, Policy, save_policy

OBSERVED = {"level": Real(setpoint="target"), "target": Real(), "flow": Real(shape=(2,))}


def pid(valve=None, **settings):
    role = Role(OBSERVED, {"valve": valve or Real(), "fan": Integer(0, 9)})
    loop = PidLoop("level", "valve", **{"gain": 2.0, "bias": 1.0, **settings})
    return Policy(
        {"agent": Pid(role, {"valve": 0, "fan": 4}, [loop], {"flow[1]": 10}, SampleTime(2))}
    )


def outputs(policy, levels, target=0.0, flow=10.0):
    seen = ({"level": each, "target": target, "flow": [0, flow]} for each in levels)
    return [policy(each)["valve"] for each in seen]


def test_each_term_is_as_in_the_standard_form():
    assert outputs(pid(integral_time=8), [-1, -1, 0]) == [3.5, 4, 2]
    assert outputs(pid(derivative_time=3, filter_time=2), [0, 1, 1]) == [1, -2.5, -1.75]
    assert outputs(pid(feedforward={"flow[1]": 0.5}), [0], flow=14) == [3]


def test_a_step_of_the_set_point_gives_no_derivative_kick():
    policy = pid(derivative_time=3)
    assert outputs(policy, [5], target=5) + outputs(policy, [5], target=6) == [1, 3]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_integral_does_not_wind_up_at_a_bound(sign):
    policy = pid(Real(-4, 4), bias=0.0, integral_time=8)
    assert outputs(policy, [-sign] * 500)[-1] == 4 * sign
    assert outputs(policy, [0]) == [2 * sign]


def test_a_rate_limit_is_kept_and_winds_nothing_up():
    policy = pid(Real(0, 9, rate=0.25), bias=3.0, integral_time=8, initial_output=3.0)
    assert outputs(policy, [-2, -2, 0, 0, 0]) == [3.5, 4, 3.5, 3, 3]


def test_a_choice_is_the_nearest_that_is_allowed():
    constant = Policy({"agent": Pid(Role(OBSERVED, {"gear": Choice(4, first=1)}), {"gear": 3})})
    seen = {"level": 0, "target": 0, "flow": [0, 0]}
    assert not constant.has_memory
    assert constant(seen) == {"gear": 3}
    assert constant(seen, allowed=[1, 0, 0, 1]) == {"gear": 4}


def test_the_file_gives_the_same_controller_and_reset_clears_it(tmp_path):
    levels = np.random.default_rng(0).normal(size=9)
    for settings in ({}, {"integral_time": 8, "derivative_time": 1, "feedforward": {"target": 1}}):
        save_policy(pid(**settings), tmp_path / "pid.safetensors")
        loaded = simhitch.load_policy(tmp_path / "pid.safetensors")
        outputs(loaded, levels)
        loaded.reset()
        assert outputs(loaded, levels, 2) == outputs(pid(**settings), levels, 2)
        assert loaded({"level": 0, "target": 0, "flow": [0, 0]})["fan"] == 4


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"integral_time": 0}, "inf for none"),
        ({"gain": np.nan}, "finite"),
        ({"feedforward": {"flow": 1}}, "name one"),
        ({"feedforward": {"flw[0]": 1}}, "did you mean 'flow'"),
    ],
)
def test_wrong_settings_are_named(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        pid(**settings)
