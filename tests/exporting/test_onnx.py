import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings

import simhitch
from simhitch.contract import Choice, Real, Role
from simhitch.encoding.codec import Scaling
from simhitch.exporting import onnx
from simhitch.policy import Layer, Network, Pid, Policy, RolePolicy, save_policy
from simhitch.policy.flat import flat_bounds, flatten, masks_of, typed, unflatten
from tests.envs import Nested
from tests.exporting.cases import TRICKY, cases, script, tank_pid
from tests.policies import untrained
from tests.random_policies import random_policy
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
    model = onnx.to_model(policy, np.float32)
    policy.network.layers[-1].bias[:] += 0.1
    monkeypatch.setattr(onnx, "to_model", lambda *_: model)
    with pytest.raises(simhitch.SimhitchError, match="another 'Tc'"):
        onnx.write_onnx(policy, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["Held", "Slots", "Pooled", "Loops"])
def test_the_graph_takes_and_returns_the_memory_over_a_whole_episode(tmp_path, name):
    policy = cases()[name][0].of(None)
    role, state = policy.role, np.zeros((1, policy.state_size), np.float32)
    session = onnxruntime.InferenceSession(simhitch.export(cases()[name][0], tmp_path / "p.onnx"))
    kinds = {
        each.name: np.int64 if "int" in each.type else np.float32 for each in session.get_inputs()
    }
    assert session.get_outputs()[-1].name == "next_memory"
    memory, (low, high) = state, flat_bounds(role.action)
    for step in script(policy)[:60]:
        seen = typed(role.observation, unflatten(role.columns, step.readings[None]))
        masks = masks_of(role.action, step.allowed[None])
        due, state = policy.step(seen, masks, state)
        inputs = {name: each.astype(kinds[name]) for name, each in seen.items()}
        inputs |= {f"allowed.{name}": each for name, each in masks.items()}
        *got, memory = session.run(None, inputs | {"memory": memory})
        gaps = flatten(role.action, dict(zip(due, got, strict=True))) - flatten(role.action, due)
        assert np.abs(gaps / (high - low)).max() <= 1e-4


def test_a_constant_and_a_field_called_memory_are_written(tmp_path):
    assert onnx.write_onnx(Pid(tank_pid().role, tank_pid().fixed), tmp_path / "a.onnx") < 1e-6
    role = Role({"memory": Real(), **TRICKY.observation}, {"next_memory": Real(), "k": Choice(2)})
    assert onnx.write_onnx(random_policy(role, memory=True), tmp_path / "b.onnx") < 1e-6


@pytest.mark.parametrize("bound", [1e9, np.finfo(np.float32).max, np.inf])
def test_a_very_wide_action_is_judged_by_the_range_in_use(tmp_path, monkeypatch, bound):
    def linear(bias):
        layer = Layer(np.float32([[3e7, -2e7]]), np.float32([bias]))
        role = Role({"x": Real(-1, 1, shape=(2,))}, {"u": Real(-bound, bound)})
        return RolePolicy(role, {}, 10.0, Network([layer]))

    assert onnx.write_onnx(linear(0), tmp_path / "policy.onnx") < 1e-6
    model = onnx.to_model(linear(5e4), np.float32)
    monkeypatch.setattr(onnx, "to_model", lambda *_: model)
    with pytest.raises(simhitch.SimhitchError, match="another 'u'"):
        onnx.write_onnx(linear(0), tmp_path / "policy.onnx")


def test_the_graph_computes_in_double_where_float32_is_not_enough(tmp_path):
    role = Role({"p": Real(101325, 101326)}, {"u": Real(-1, 1)})
    scaling = {"p": Scaling(np.array(101325.503), np.array(0.5))}
    policy = RolePolicy(role, scaling, 10.0, Network([Layer(np.float32([[1]]), np.float32([0]))]))
    assert onnx.write_onnx(policy, tmp_path / "policy.onnx") < 1e-6
