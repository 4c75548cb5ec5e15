import numpy as np

import simhitch
from simhitch import Choice, Real, Set
from simhitch.contract import Role
from simhitch.policy import Policy, save_policy
from simhitch.policy.samples import _in_slots, with_samples
from tests.envs import Nested
from tests.many_agents import Shifts
from tests.random_policies import random_policy


def sampled(source):
    with simhitch.make(source, worlds=2) as simulator:
        roles = {name: random_policy(role) for name, role in simulator.spec.roles.items()}
        return with_samples(Policy(roles), simulator)


def test_each_agents_steps_stay_together_in_the_file(tmp_path):
    save_policy(sampled(Shifts), tmp_path / "policy")
    cook, guard = simhitch.load_policy(tmp_path / "policy").samples.values()
    assert guard.readings[:5, 0].tolist() == [0, 1, 2, 3, 0]
    assert cook.readings[:5, 0].tolist() == [0, 1, 2, 3, 0]
    assert cook.is_first[:5].tolist() == [True, False, True, False, True]
    assert (cook.allowed.shape[1], guard.allowed.shape[1]) == (3, 0)


def test_images_are_not_kept():
    assert not sampled(Nested).samples


def test_a_set_is_cut_to_the_policys_slots_and_empty_ones_are_zero():
    role = Role({"cars": Set({"gap": Real()}, most=2)}, {"go": Choice(2)})
    seen = {"cars.gap": np.array([[5, np.nan, np.nan]])}
    assert _in_slots(role, seen | {"cars": np.array([1])})["cars.gap"].tolist() == [[5, 0]]
    assert _in_slots(role, seen | {"cars": np.array([3])})["cars"] == 2
