import json

import numpy as np
import pytest

from simhitch.contract import (
    InputError,
    Limit,
    Real,
    Reference,
    Role,
    Rows,
    SampleTime,
    Spec,
    limit_rate,
    setpoint_of,
    true_values,
)

PUMP = {"pump": Real(0, 10, rate=0.5)}


def test_a_spec_with_every_term_survives_json():
    spec = Spec.single(
        "tank",
        {"level": Real(setpoint="target[1]"), "target": Real(shape=(2,))},
        PUMP,
        sample_time=SampleTime(5, "s"),
        hidden={"h": Real(0, 20, shape=(4,))},
        uncertain={"split": Real(0.5, 0.8)},
        limits={"overflow": Limit("h[:2]", high=16, chance=0.01)},
    )
    assert Spec.from_json(json.loads(json.dumps(spec.to_json(), allow_nan=False))) == spec


def test_a_spec_with_no_term_writes_no_key_for_one():
    written = Spec.single("plain", {"x": Real()}, {"u": Real(0, 1)}).to_json()
    assert not written.keys() & {"sample_time", "hidden", "uncertain", "limits"}
    assert written["roles"]["agent"]["action"] == [
        {"name": "u", "kind": "real", "low": 0.0, "high": 1.0}
    ]


def test_a_limit_is_judged_on_true_values_at_its_worst_entry():
    hints = {"true.level": np.array([15.0, 17.0]), "h": np.array([[1.0, 5, 99], [-2, 3, 99]])}
    hints["applied.pump"] = np.array([3.0, 4.0])
    rows = Rows(*[np.arange(2)] * 4, {"level": np.array([17.0, 15.0])}, hints=hints)
    assert list(true_values(rows)) == ["pump", "h", "level"]
    assert Limit("level", high=16).excess(rows).tolist() == [-1, 1]
    assert Limit("h[:2]", low=0, high=4).excess(rows).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("setpoint", "expected"),
    [(3, [[3, 3]]), ([3, 4], [[3, 4]]), ("r", [[7, 8]]), ("r[1]", [[8, 8]])],
)
def test_a_set_point_is_a_number_or_another_field(setpoint, expected):
    observation = {"y": np.zeros((1, 2)), "r": np.array([[7.0, 8.0]])}
    assert setpoint_of(Real(shape=(2,), setpoint=setpoint), observation).tolist() == expected


def test_a_part_of_a_field_keeps_its_own_bounds():
    fields = {"x": Real([0, 1, 2], 9, unit="m")}
    assert Reference.parse("x[1]").field(fields) == Real(1, 9, unit="m")
    assert Reference.parse("x[1:]").field(fields) == Real([1, 2], 9, unit="m")


def test_an_action_moves_no_faster_than_its_rate():
    reached = limit_rate(PUMP["pump"], np.array([0.0, 6.0, 10.0]), np.full(3, 5.0), dt=4)
    assert reached.tolist() == [3, 6, 7]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Role({"y": Real(setpoint="targte"), "target": Real()}, PUMP), "mean 'target'"),
        (lambda: Role({"y": Real(setpoint="r"), "r": Real(shape=(2,))}, PUMP), r"'r\[0\]'"),
        (lambda: Role({"y": Real(setpoint="r[2]"), "r": Real(shape=(2,))}, PUMP), "no such entry"),
        (lambda: Real(rate=0), "rate must be positive"),
        (lambda: Limit("h"), "needs a low, a high"),
        (lambda: Limit("h", high=1, chance=5), "as in 0.01"),
        (lambda: SampleTime(0), "positive number"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
