import warnings

import numpy as np
import pytest

import simhitch
from simhitch import Choice, InputError, Integer, Real, Set
from simhitch.contract import Role, SampleTime
from simhitch.policy import GuardWarning, Pid, PidLoop, Policy, Status, save_policy
from simhitch.policy.file import guarded
from tests.policy.test_memory import Drift
from tests.random_policies import random_policy

ROLE = Role(
    {"T": Real(273, 373, unit="K", setpoint=320), "flow": Real(0, 0.1), "pumps": Integer(0, 3)},
    {"heat": Real(-100, 500, unit="kW"), "mode": Choice(3, names=("off", "low", "high"))},
)
SEEN = {"T": (np.array(310.0), np.array(330.0))}
GOOD = [{"T": 315.0 + step, "flow": 0.05, "pumps": 1} for step in range(14)]


def network(on_fault=None, memory=True):
    return Policy({"agent": random_policy(ROLE, memory, seen=SEEN)}, on_fault=on_fault)


def pid(on_fault=None, **settings):
    loop = PidLoop("T", "heat", **{"gain": 2.0, "bias": 50.0, "integral_time": 10.0, **settings})
    loops = Pid(ROLE, {"heat": 0, "mode": 1}, [loop], None, SampleTime(0.5))
    return Policy({"agent": loops}, on_fault=on_fault)


@pytest.mark.parametrize("make", [network, pid])
@pytest.mark.parametrize(
    ("bad", "status"),
    [
        ({"T": np.nan}, Status.NOT_FINITE),
        ({"T": None}, Status.NOT_FINITE),
        ({"flow": 1e39}, Status.NOT_FINITE),
        ({"T": 0.0}, Status.OUT_OF_RANGE),
        ({"pumps": 1.5}, Status.OUT_OF_RANGE),
        ({"pumps": -np.inf, "flow": 0.11}, Status.NOT_FINITE | Status.OUT_OF_RANGE),
    ],
)
def test_a_bad_reading_holds_the_action_and_never_enters_the_memory(make, bad, status):
    policy, clean = make("hold"), make()
    for reading in GOOD[:4]:
        action = policy(reading)
        assert action == clean(reading) and policy.status == Status.OK
        assert policy(reading | bad) == action and policy.status == status


def test_a_reading_on_a_bound_is_good_in_either_precision():
    policy = network("hold")
    for flow in (0.1, np.float32(0.1), 0):
        policy(GOOD[0] | {"flow": flow})
        assert policy.status == Status.OK


def test_a_reading_far_from_training_is_reported_but_acted_on():
    policy, clean = network("hold", memory=False), network(memory=False)
    policy(GOOD[0] | {"T": 339.0})
    assert policy.status == Status.OK
    action = policy(GOOD[0] | {"T": 341.0})
    with pytest.warns(GuardWarning, match="'T' is 341, far from what training saw"):
        assert action == pytest.approx(clean(GOOD[0] | {"T": 341.0}), rel=1e-4)
    assert policy.status == Status.UNFAMILIAR


def test_with_no_guard_it_acts_as_ever_and_warns_once():
    policy, dead = network(memory=False), GOOD[0] | {"T": 0.0}
    with warnings.catch_warnings(record=True, action="always") as said:
        assert policy(GOOD[0]) != policy(dead) == policy(dead)
    (warning,) = said
    assert "'T' is 0, outside its declared range 273 to 373" in str(warning.message)
    assert warning.filename == __file__
    with pytest.raises(InputError, match="'T' is nan"):
        policy(GOOD[0] | {"T": np.nan})


def test_before_any_action_the_one_nearest_to_zero_is_held():
    assert network("hold")(GOOD[0] | {"T": 0}) == {"heat": 0, "mode": 0}


def test_a_safe_action_holds_what_it_leaves_out():
    policy = network({"mode": "high"})
    heat = policy(GOOD[0])["heat"]
    assert policy(GOOD[0] | {"T": 0}) == {"heat": heat, "mode": 2}


def test_what_is_given_at_a_fault_obeys_the_mask():
    policy = network({"mode": "high"})
    assert policy(GOOD[0] | {"T": 0}, allowed=[1, 1, 0])["mode"] == 1
    assert policy(GOOD[0], allowed=[0, 0, 0])["mode"] == 2
    assert policy.status == Status.NOTHING_ALLOWED


def test_a_fallback_goes_on_from_the_last_action_while_it_has_its_own_readings(tmp_path):
    save_policy(network(), tmp_path / "network")
    save_policy(pid(), tmp_path / "pid")
    policy = simhitch.load_policy(tmp_path / "network", on_fault=tmp_path / "pid")
    heat = policy(GOOD[0])["heat"]
    heats = [policy(GOOD[0] | {"flow": np.nan})["heat"] for _ in range(2)]
    heats.append(policy(GOOD[0] | {"T": np.nan})["heat"])
    assert np.subtract(heats, heat) == pytest.approx([0.5, 1, 1], abs=1e-4)


def test_a_function_as_the_fallback_sees_the_bad_reading():
    policy = network(lambda seen: {"heat": 7 if np.isnan(seen["T"]) else 9, "mode": seen["pumps"]})
    assert policy(GOOD[0] | {"T": np.nan}) == {"heat": 7, "mode": 1}
    with pytest.raises(InputError, match="fallback's action does not fit"):
        network(lambda seen: {"heat": np.nan, "mode": 0})(GOOD[0] | {"T": 0})


def test_each_row_of_a_batch_is_guarded_by_itself():
    policy, rows = network("hold"), np.array([[315, 0.05, 1], [325, 0.02, 2]])
    before = policy(rows)
    after = policy(rows * [[1], [np.nan]])
    assert (before == after).all(axis=1).tolist() == [False, True]
    assert policy.status.tolist() == [Status.OK, Status.NOT_FINITE]


def test_a_set_of_any_length_is_guarded():
    role = Role({"cars": Set({"gap": Real(0, 9), "lane": Choice(2, first=1)}, 2)}, {"u": Real()})
    policy, car = Policy({"agent": random_policy(role)}, on_fault="hold"), {"gap": 3, "lane": 2}
    for cars, status in ([], 0), ([car] * 5, 0), ([car, car | {"lane": 0}], Status.OUT_OF_RANGE):
        policy({"cars": cars})
        assert policy.status == status
    with pytest.raises(InputError, match="did you mean 'gap'"):
        policy({"cars": [{"gaps": 3, "lane": 2}]})


@pytest.mark.parametrize("on_fault", [None, "hold"])
def test_it_takes_over_without_a_bump_and_then_acts_by_itself(on_fault):
    policy = network(on_fault, memory=False)
    own = policy(GOOD[0])["heat"]
    policy.take_over({"heat": 480, "mode": 0})
    heats = np.array([policy(GOOD[0])["heat"] for _ in range(12)])
    assert heats[0] == 480 and heats[-1] == pytest.approx(own, rel=1e-4)
    assert np.abs(np.diff(heats)).max() < abs(480 - own) / 4


def test_a_pid_takes_over_by_its_integral_and_tracks_what_was_applied():
    policy = pid(derivative_time=3.0)
    policy.take_over({"heat": 300, "mode": 0}, steps=0)
    assert [policy(GOOD[0])["heat"] for _ in range(2)] == [300.5, 301]
    policy.applied({"heat": 200, "mode": 0})
    assert policy(GOOD[0])["heat"] == 200.5


def test_the_rate_limit_and_a_hold_start_from_what_was_applied():
    role = Role({"x": Real(-1, 1)}, {"u": Real(0, 100, rate=2)})
    policy = Policy({"agent": random_policy(role, memory=True)}, on_fault="hold")
    policy({"x": 0})
    policy.applied({"u": -0.2})
    policy.applied({"u": np.nan})
    assert policy({"x": np.nan}) == {"u": 0} and policy({"x": 0}) == {"u": 1}


def test_compare_keeps_the_guard():
    role = Role({"observation": Real(50, 60, shape=(1,))}, {"action": Real(-99, 99, shape=(1,))})
    policy = Policy({"agent": random_policy(role)})
    compared = simhitch.compare(Drift, {"open": policy, "safe": guarded(policy, [0])}, episodes=2)
    assert compared["safe"].mean == 0 != compared["open"].mean


@pytest.mark.parametrize(
    ("on_fault", "complaint"),
    [
        ({"heet": 0}, "did you mean 'heat'"),
        ({"heat": 501}, "'heat' is 501, but must be from -100.0 to 500.0"),
        ({"heat": [1, 2]}, "must be one number"),
        ({"mode": 0.5}, "a whole number"),
        ({"mode": "of"}, "did you mean 'off'"),
        (Policy({"a": random_policy(Role({"P": Real()}, ROLE.action))}), "'P' is only in the fall"),
        (Policy({"a": random_policy(ROLE, sample_time=SampleTime(2))}), "sample time is 2 s"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused_at_once(on_fault, complaint):
    with pytest.raises(InputError, match=complaint):
        network(on_fault)
