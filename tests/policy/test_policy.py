import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import save_file

import simhitch
from simhitch import Choice, InputError, Real, Set
from simhitch.contract import Role
from simhitch.policy import Policy, save_policy
from tests.envs import Nested, Thermostat
from tests.policies import untrained
from tests.strategies import action_fields, observation_fields, values_of

ALONE = """
import sys
class Refuser:
    def find_spec(self, name, *_):
        allowed = {"numpy", "safetensors", "simhitch", *sys.stdlib_module_names}
        if name.partition(".")[0] not in allowed and name != "gymnasium":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Refuser())
sys.modules["gymnasium"] = None
import simhitch
print(simhitch.load_policy(sys.argv[1])({"wish": 20.0})["setting"])
"""


def policy_for(source, **options):
    roles = simhitch.make(source, **options).spec.roles
    return Policy({name: untrained(role) for name, role in roles.items()})


@pytest.fixture
def file(tmp_path):
    save_policy(policy_for(Thermostat), path := tmp_path / "policy.safetensors")
    return path


@settings(max_examples=30)
@given(observation_fields, action_fields)
def test_any_policy_acts_the_same_from_its_file(tmp_path_factory, observation, action):
    policy, path = untrained(Role(observation, action)), tmp_path_factory.mktemp("p") / "file"
    save_policy(Policy({"a/b": policy}), path)
    seen = values_of(observation, 8, seed=0)
    due, got = policy.act(seen, {}), simhitch.load_policy(path).of(None).act(seen, {})
    assert all(np.array_equal(due[name], got[name]) for name in action)


def test_it_runs_with_numpy_and_safetensors_alone(file):
    printed = subprocess.check_output([sys.executable, "-c", ALONE, file], text=True)
    assert float(printed) == simhitch.load_policy(file)({"wish": 20.0})["setting"]


def test_a_dict_a_flat_array_and_a_batch_agree():
    policy = policy_for("reactor")
    named = policy({"cA": 0.8, "T": 50.0, "h": 0.6})
    assert 20 < named["Tc"] < 35
    np.testing.assert_allclose(policy(np.array([0.8, 50, 0.6])), [named["Tc"], named["qout"]])
    assert policy(np.tile([0.8, 50, 0.6], (5, 1))).shape == (5, 2)


def test_it_takes_and_gives_what_the_original_environment_does():
    env = Nested()
    assert env.step(policy_for(Nested)(env.reset(seed=0)[0]))[1] in (-1, 0, 1)


def test_neither_order_nor_count_of_a_set_matters():
    role = Role({"others": Set({"gap": Real()}, most=2)}, {"push": Real()})
    policy, gaps = Policy({"agent": untrained(role)}), [{"gap": each} for each in (1, -2, 0.5)]
    push = policy({"others": gaps})["push"]
    assert policy({"others": gaps[::-1] * 4})["push"] == pytest.approx(push, rel=1e-5)
    assert policy({"others": []})["push"] != push


def test_a_mask_is_obeyed():
    policy = Policy({"agent": untrained(Role({"x": Real()}, {"door": Choice(3, first=1)}))})
    assert [policy({"x": 0}, allowed=row)["door"] for row in np.eye(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("observation", "complaint"),
    [({"wsh": 1}, "did you mean 'wish'"), ({"wish": np.nan}, "'wish' is nan"), ([[[1]]], "shape")],
)
def test_a_bad_observation_is_refused(file, observation, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.load_policy(file)(observation)


def test_a_policy_that_does_not_fit_is_refused_with_the_fields(file):
    with pytest.raises(InputError, match="'wish' is only in the policy.*'cA' is only in the sim"):
        simhitch.compare("reactor", file)


def test_a_newer_format_is_refused(file):
    with safe_open(file, "numpy") as opened:
        description = json.loads(opened.metadata()["simhitch.policy"]) | {"format_version": 99}
    save_file({}, file, {"simhitch.policy": json.dumps(description)})
    with pytest.raises(InputError, match="format version 99.*upgrade"):
        simhitch.load_policy(file)


@given(st.integers(0, 400))
def test_a_file_that_is_cut_short_is_refused(tmp_path_factory, length):
    save_policy(policy_for(Thermostat), path := tmp_path_factory.mktemp("p") / "file")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="damaged"):
        simhitch.load_policy(path)
