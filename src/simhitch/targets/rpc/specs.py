"""A single-agent spec as the plain protocol's tensor specs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils

from simhitch.contract import Choice, Column, InputError, Real, Role, Set, Spec
from simhitch.protocols.rpc import protocol
from simhitch.protocols.rpc.tensors import ALLOWED, DISCOUNT, LARGEST, METRICS, REWARD

_LARGEST_INTEGER = 2**53


def only_role(spec: Spec) -> tuple[str, Role]:
    if spec.agent_count != 1:
        raise InputError(
            f"{spec.name} has several agents, and plain dm_env_rpc carries one; connect with"
            " simhitch, or use the frames extension"
        )
    return next(iter(spec.roles.items()))


def published_names(role: Role) -> dict[str, str]:
    """The name of each observed column's tensor. dm_env nests by dots, and reserves two names."""
    names = {name: name for name in role.columns}
    for name, field in role.observation.items():
        if isinstance(field, Set):
            names[name] = f"{name}_count"
        elif name in (REWARD, DISCOUNT):
            names[name] = f"observed_{name}"
    return names


def tensor_specs(spec: Spec) -> Any:
    """Ids count from 1, in declared order."""
    _, role = only_role(spec)
    names = published_names(role)
    observed: dict[str, Column] = {names[name]: field for name, field in role.columns.items()}
    observed |= {REWARD: Real(), DISCOUNT: Real(0, 1)}
    observed |= {METRICS + name: field for name, field in spec.metrics.items()}
    specs = protocol.ActionObservationSpecs()
    _describe(specs.observations, observed, always_bounded=False)
    # A learner cannot use more than float32's range, so an action never goes without bounds.
    _describe(specs.actions, role.action, always_bounded=True)
    for name, field in role.action.items():
        if isinstance(field, Choice):
            mask = specs.observations[len(specs.observations) + 1]
            mask.name, mask.dtype = ALLOWED + name, protocol.BOOL
            mask.shape.append(field.alternatives)
    return specs


def _describe(specs: Any, fields: Mapping[str, Column], always_bounded: bool) -> None:
    for uid, (name, field) in enumerate(fields.items(), 1):
        tensor = specs[uid]
        tensor.name, tensor.dtype = name, tensor_utils.np_type_to_data_type(field.dtype)
        tensor.shape.extend(field.shape)
        largest = LARGEST if isinstance(field, Real) else _LARGEST_INTEGER
        ends: list[Any] = []
        for end in field.bounds:
            end = np.clip(end, -largest, largest)
            if not end.size or (not always_bounded and (np.abs(end) == largest).all()):
                ends.append(None)
            else:
                ends.append(
                    (end.flat[0] if (end == end.flat[0]).all() else end).astype(field.dtype)
                )
        tensor_spec_utils.set_bounds(tensor, *ends)
