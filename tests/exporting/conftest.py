import functools

import pytest

import simhitch
from simhitch.policy import save_policy
from tests.exporting.cases import cases, in_python, script


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """By name: a policy's file, its `on_fault`, its role, a script, and what Python makes of it."""

    @functools.cache
    def made(name):
        policy, on_fault = cases()[name]
        save_policy(policy, path := tmp_path_factory.mktemp(name) / "policy.safetensors")
        steps = script(policy.of(None))
        due = in_python(simhitch.load_policy(path, on_fault=on_fault), steps)
        return path, on_fault, policy.of(None).role, steps, due

    return made
