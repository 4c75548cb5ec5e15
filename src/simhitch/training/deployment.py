"""What a learnt policy needs besides its network, before it can be handed over."""

import dataclasses

import numpy as np

from simhitch.contract import Array, Choice, Role, SampleTime, Values
from simhitch.encoding.codec import leaves
from simhitch.policy import RolePolicy
from simhitch.training.architecture import has_branch
from simhitch.training.memory import make_memory
from simhitch.training.scaling import present


class Seen:
    """The lowest and highest value of each number that a role has observed."""

    def __init__(self, role: Role) -> None:
        self._role = role
        self.ranges: dict[str, Array] = {}
        self._names = [
            name
            for name, field in leaves(role.observation).items()
            if not isinstance(field, Choice) and not has_branch(field)
        ]

    def observe(self, observation: Values) -> None:
        for name in self._names:
            if len(values := present(self._role.observation, name, observation)):
                ends = [values.min(axis=0), values.max(axis=0), *self.ranges.get(name, ())]
                self.ranges[name] = np.array([np.min(ends, axis=0), np.max(ends, axis=0)], float)


def deployable(policy: RolePolicy, sample_time: SampleTime | None, seen: Seen) -> RolePolicy:
    """A policy that was learnt with no memory gets the one that its rate limits need."""
    codec, network, memory = policy.observation_codec, policy.network, policy.memory
    if not memory and (memory := make_memory(policy.role, codec.scaling)):
        first, *rest = network.layers
        unread = np.pad(first.weight, ((0, 0), (0, memory.size - 1)))
        layers = [dataclasses.replace(first, weight=unread), *rest]
        network = dataclasses.replace(network, layers=layers)
    ranges = {name: (low, high) for name, (low, high) in seen.ranges.items()}
    return RolePolicy(policy.role, codec.scaling, codec.clip, network, memory, sample_time, ranges)
