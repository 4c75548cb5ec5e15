import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings

import simhitch
from simhitch.contract import Role
from simhitch.exporting import onnx
from simhitch.policy import Policy, save_policy
from tests.envs import Nested
from tests.policies import untrained
from tests.strategies import action_fields, observation_fields


def test_the_graph_takes_and_gives_physical_units(tmp_path, cli):
    policy = Policy({"agent": untrained(simhitch.make("reactor").spec.roles["agent"])})
    save_policy(policy, tmp_path / "policy.safetensors")
    assert cli("export", "policy.safetensors", "--out", "policy.onnx").returncode == 0
    seen = {"cA": np.float32([0.8]), "T": np.float32([55]), "h": np.float32([0.6])}
    got = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["Tc", "qout"], seen)
    np.testing.assert_allclose(got, list(policy(seen).values()), rtol=1e-5)
    assert "exists" in cli("export", "policy.safetensors", "--out", "policy.onnx").stderr


@settings(max_examples=40)
@given(observation_fields, action_fields)
def test_any_policy_agrees_with_its_graph(tmp_path_factory, observation, action):
    path = tmp_path_factory.mktemp("onnx") / "policy.onnx"
    assert onnx.write_onnx(untrained(Role(observation, action)), path) < 1e-4


def test_an_image_is_convolved_alike(tmp_path):
    policy = untrained(simhitch.make(Nested).spec.roles["agent"])
    assert policy.network.branches and onnx.write_onnx(policy, tmp_path / "policy.onnx") < 1e-4


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    policy = untrained(simhitch.make("reactor").spec.roles["agent"])
    model = onnx.to_model(policy)
    policy.network.layers[-1].bias[:] += 0.1
    monkeypatch.setattr(onnx, "to_model", lambda policy: model)
    with pytest.raises(simhitch.SimhitchError, match="another 'Tc'"):
        onnx.write_onnx(policy, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
