"""The policy file: safetensors, with the description as JSON in its metadata."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from simhitch.contract import Array, InputError, Role, SampleTime
from simhitch.encoding.codec import Scaling
from simhitch.files.atomic import PathLike, check_version, replacing
from simhitch.policy.memory import Memory
from simhitch.policy.network import ACTIVATIONS, Layer, Network
from simhitch.policy.on_fault import HOLD
from simhitch.policy.pid import Pid
from simhitch.policy.policy import Policy, Sample
from simhitch.policy.role import RolePolicy

FORMAT_VERSION = 2
FILE_NAME = "policy.safetensors"
_KEY = "simhitch.policy"


def save_policy(policy: Policy, path: PathLike) -> None:
    tensors: dict[str, Array] = {}

    def store(name: str, array: Array) -> str:
        tensors[name] = np.array(array, order="C")
        return name

    def store_layers(prefix: str, layers: Sequence[Layer]) -> list[dict[str, Any]]:
        return [
            {
                "weight": store(f"{prefix}/{index}/weight", layer.weight),
                "bias": store(f"{prefix}/{index}/bias", layer.bias),
                "activation": layer.activation,
                "stride": layer.stride,
            }
            for index, layer in enumerate(layers)
        ]

    roles = {}
    for name, each in policy.roles.items():
        roles[name] = each.role.to_json()
        if each.sample_time:
            roles[name]["sample_time"] = dataclasses.asdict(each.sample_time)
        if isinstance(each, Pid):
            roles[name]["pid"] = each.to_json()
            continue
        codec = each.observation_codec
        roles[name] |= {
            "scaling": {
                leaf: {
                    part: store(f"{name}/scaling/{leaf}/{part}", array)
                    for part, array in scaling._asdict().items()
                }
                for leaf, scaling in codec.scaling.items()
            },
            "clip": codec.clip if math.isfinite(codec.clip) else None,
            "branches": {
                field: store_layers(f"{name}/branches/{field}", layers)
                for field, layers in each.network.branches.items()
            },
            "layers": store_layers(f"{name}/layers", each.network.layers),
        }
        if each.seen:
            roles[name]["seen"] = {
                leaf: store(f"{name}/seen/{leaf}", np.array(ends, float))
                for leaf, ends in each.seen.items()
            }
        if memory := each.memory:
            roles[name]["memory"] = {
                "observed": memory.observed,
                "first_action": store(f"{name}/memory/first_action", memory.first_action),
                "time_constants": memory.time_constants,
                "errors": store_layers(
                    f"{name}/memory/errors", [memory.errors] if memory.errors else []
                ),
            }
    is_new = any("memory" in each or "pid" in each for each in roles.values())
    version = FORMAT_VERSION if is_new else 1  # which earlier releases run too
    description = {"format_version": version, "about": dict(policy.about), "roles": roles}
    if policy.samples:
        description["samples"] = {
            role: {part: store(f"{role}/samples/{part}", x) for part, x in each._asdict().items()}
            for role, each in policy.samples.items()
        }
    with replacing(Path(path)) as partial:
        partial.write_bytes(save(tensors, {_KEY: json.dumps(description)}))


def load_policy(path: PathLike, *, on_fault: Any = None) -> Policy:
    """Reads a policy file, or the one in a run's folder. No code from it is run.

    `on_fault` turns the guard on, and says what a bad reading does. It is "hold" for the last
    action; a safe action, in which a field that is left out is held; or a fallback controller:
    a policy, its path, or a function of the observation.
    """
    policy = _read(Path(path))
    return policy if on_fault is None else guarded(policy, on_fault)


def guarded(policy: Policy, on_fault: Any) -> Policy:
    """The policy with that `on_fault`, which may be the path of a fallback."""
    if isinstance(on_fault, str | os.PathLike) and on_fault != HOLD:
        if not os.path.exists(on_fault):
            raise InputError(
                f"at a fault, a policy can {HOLD!r}, give a safe action, or hand over to a policy"
                f" file; there is no file or folder {os.fspath(on_fault)}"
            )
        on_fault = _read(Path(on_fault))
    return dataclasses.replace(policy, on_fault=on_fault)


def _read(path: Path) -> Policy:
    if path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise InputError(f"there is no policy file {path}")
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        check_version(path, description["format_version"], FORMAT_VERSION)
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise InputError(f"{path} holds weights that are not finite")
        roles = {name: _role_policy(each, tensors) for name, each in description["roles"].items()}
        samples = {
            role: Sample(**{part: tensors[name] for part, name in parts.items()})
            for role, parts in description.get("samples", {}).items()
        }
        return Policy(roles, description["about"], samples)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        hint = "; `simhitch export` converts an SB3 checkpoint" if path.suffix == ".zip" else ""
        raise InputError(
            f"{path} is not a simhitch policy, or is damaged ({error}){hint}"
        ) from None


def _role_policy(description: Mapping[str, Any], tensors: Mapping[str, Array]) -> RolePolicy | Pid:
    def layers(entries: Sequence[Mapping[str, Any]]) -> list[Layer]:
        if unknown := {each["activation"] for each in entries} - ACTIVATIONS.keys():
            raise ValueError(f"unknown activation {unknown}")
        return [
            Layer(
                tensors[each["weight"]], tensors[each["bias"]], each["activation"], each["stride"]
            )
            for each in entries
        ]

    sample_time = SampleTime(**given) if (given := description.get("sample_time")) else None
    if "pid" in description:
        return Pid.from_json(description["pid"], Role.from_json(description), sample_time)
    scaling = {
        leaf: Scaling(tensors[each["center"]], tensors[each["scale"]])
        for leaf, each in description["scaling"].items()
    }
    branches = {field: layers(entries) for field, entries in description["branches"].items()}
    network = Network(layers(description["layers"]), branches)
    memory = None
    if given := description.get("memory"):
        memory = Memory(
            given["observed"],
            tensors[given["first_action"]],
            tuple(given["time_constants"]),
            *layers(given["errors"]),
        )
    role, clip = Role.from_json(description), description["clip"] or math.inf
    seen = {leaf: tuple(tensors[name]) for leaf, name in description.get("seen", {}).items()}
    return RolePolicy(role, scaling, clip, network, memory, sample_time, seen)
