"""Policies of format version 2. Every later release must open them, so never write them anew."""

from pathlib import Path

import pytest

import simhitch

FOLDER = Path(__file__).with_name("v2")
DUE = {
    "memory": ([4.625, 5.625, 5.251924, 6.251924, 5.251924, 4.251924], [1, 1, 1, 1, 2, 2]),
    "pid": ([4, 4.0075, 3.794583, 2.892639, 3.542593, 4.028395], [2] * 6),
}


def test_a_trained_policy_acts_as_it_did_and_keeps_what_it_saw():
    policy = simhitch.load_policy(FOLDER / "servo.safetensors")
    forces = [policy([position, 100])[0] for position in (0, 5, 20, 45)]
    assert forces == pytest.approx([13.831642, 4.05655, -1.949564, -3.740113], abs=1e-5)
    assert policy.of(None).seen["observation"][1] == pytest.approx([4914.006, 299.9317])
    assert policy.samples["agent"].readings.shape == (400, 2) and policy.about["steps"] == 617_600


@pytest.mark.parametrize("name", DUE)
def test_a_policy_with_a_set_point_and_a_rate_limit_acts_as_it_did(name):
    policy = simhitch.load_policy(FOLDER / f"{name}.safetensors")
    actions = [policy({"level": x, "target": 10, "flow": 0.8}) for x in (8, 9, 9.5, 11, 10.5, 10)]
    assert [each["valve"] for each in actions] == pytest.approx(DUE[name][0], abs=1e-6)
    assert [each["mode"] for each in actions] == DUE[name][1]
    assert str(policy.of(None).sample_time) == "0.5 s"
