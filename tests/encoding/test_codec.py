import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simhitch import Choice, Real, Set
from simhitch.contract import Spec, take
from simhitch.encoding.codec import ActionCodec, ObservationCodec, declared_scaling
from tests.strategies import action_fields, observation_fields, values_of

seeds = st.integers(0, 1000)


@given(observation_fields, action_fields)
def test_a_spec_survives_strict_json_in_order(observation, action):
    spec = Spec.single("any", observation, action, start=action)
    again = Spec.from_json(json.loads(json.dumps(spec.to_json(), allow_nan=False, sort_keys=True)))
    assert again == spec
    assert list(again.roles["agent"].observation) == list(observation)


@given(action_fields, st.booleans(), seeds)
def test_actions_come_back_from_the_learners_array(fields, normalize, seed):
    codec, values = ActionCodec(fields, normalize), values_of(fields, 5, seed)
    again = codec.decode(codec.encode(values))
    for name, due in values.items():
        np.testing.assert_allclose(again[name], due, atol=1e-4, strict=False)
        assert again[name].shape == due.shape


@given(observation_fields, seeds)
def test_observations_lie_within_the_bounds_and_rows_do_not_mix(fields, seed):
    codec, values = ObservationCodec(fields, declared_scaling(fields)), values_of(fields, 5, seed)
    flat, (low, high) = codec.encode(values), codec.bounds()
    assert flat.shape == (5, codec.width) and flat.dtype == np.float32
    assert (low <= flat).all() and (flat <= high).all()
    np.testing.assert_array_equal(codec.encode(take(values, slice(2, 3))), flat[2:3])


def test_the_layout_of_the_flat_array():
    fields = {
        "level": Real(0, 4),
        "gear": Choice(3, first=-1),
        "others": Set({"gap": Real(typical=10, scale=5)}, most=2),
    }
    values = {"level": [3.0], "gear": [1], "others": [1], "others.gap": [[20.0, 999.0]]}
    codec = ObservationCodec(fields, declared_scaling(fields))
    flat = codec.encode({name: np.array(each) for name, each in values.items()})
    assert flat.tolist() == [[0.5, 0, 0, 1, 1, 2, 0, 0]]


def test_the_best_allowed_alternative_is_taken():
    codec = ActionCodec({"valve": Choice(3, first=1), "flow": Real(10, 20)})
    values = codec.decode(np.array([[9.0, 1, 2, 0.5]]), {"valve": np.array([[False, True, True]])})
    assert (values["valve"].tolist(), values["flow"].tolist()) == ([3], [17.5])
