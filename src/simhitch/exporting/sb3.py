"""Reads a Stable-Baselines3 checkpoint from its JSON and its tensors. No code from it is run."""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simhitch.contract import Array, InputError
from simhitch.controllers.vec_normalize import LastObservations
from simhitch.exporting.fitting import ACTIVATIONS, Actor
from simhitch.exporting.sb3_data import read_batch, read_space
from simhitch.loading.extras import needs
from simhitch.policy.network import Layer

_LARGEST_PART = 2**30


@dataclass(frozen=True)
class _Kind:
    """Where a family of algorithms keeps the layers that choose the action."""

    parts: tuple[str, ...]
    activation: str
    squashes: bool


_ACTOR_CRITIC = _Kind(
    ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "tanh", False
)
_SAC = _Kind(("actor.latent_pi", "actor.mu"), "relu", True)
_KINDS = {
    "stable_baselines3.common.policies": _ACTOR_CRITIC,
    "sb3_contrib.common.maskable.policies": _ACTOR_CRITIC,
    "stable_baselines3.sac.policies": _SAC,
    "sb3_contrib.tqc.policies": _SAC,
    "stable_baselines3.td3.policies": _Kind(("actor.mu",), "relu", True),
    "stable_baselines3.dqn.policies": _Kind(("q_net.q_net",), "relu", False),
}


def read_checkpoint(path: Path) -> Actor:
    with needs("sb3", "reading an SB3 checkpoint"):
        import torch
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(_part(archive, "data"))
            tensors = torch.load(io.BytesIO(_part(archive, "policy.pth")), "cpu", weights_only=True)
        weights = {name: each.float().numpy() for name, each in tensors.items()}
        return _actor(data, _layers(data, weights))
    except InputError as error:
        raise InputError(f"{path} cannot be converted: {error}") from None
    except pickle.UnpicklingError:
        raise InputError(f"{path}: policy.pth holds more than tensors, so it is not read") from None
    except (zipfile.BadZipFile, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as e:
        raise InputError(f"{path} is not a Stable-Baselines3 checkpoint ({e})") from None


def _actor(data: Mapping[str, Any], layers: list[Layer]) -> Actor:
    observed, acted = read_space(data["observation_space"]), read_space(data["action_space"])
    last, original = (read_batch(data.get(name)) for name in ("_last_obs", "_last_original_obs"))
    if original is None and data.get("_last_original_obs"):  # it has one, which is damaged
        last, original = None, ()
    return Actor(
        layers,
        observed,
        acted,
        unsquashes=layers[-1].activation == "tanh",
        clips=True,
        last_observations=LastObservations(
            observed,
            last,
            original,
            "buffer_size" in data,
            data["num_timesteps"],
            data.get("_episode_num", 0),
        ),
    )


def _part(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _LARGEST_PART:
        raise InputError(f"its {name} is larger than {_LARGEST_PART:,} bytes")
    return archive.read(name)


def _layers(data: Mapping[str, Any], weights: Mapping[str, Array]) -> list[Layer]:
    module, arguments = data["policy_class"].get("__module__"), data.get("policy_kwargs") or {}
    if module not in _KINDS:
        raise InputError(
            f"its policy class is from {module}; the MLP policies of PPO, A2C, MaskablePPO, SAC,"
            " TQC, TD3, DDPG and DQN can be read"
        )
    kind = _KINDS[module]
    if "features_extractor_class" in arguments or any("features_extractor" in n for n in weights):
        raise InputError(
            "it has a CNN or its own features extractor, whose code is not in the file"
        )
    if kind is _SAC and "actor.mu.0.weight" in weights:
        raise InputError("it is a SAC policy with use_sde=True")
    activation = kind.activation
    if "activation_fn" in arguments:
        named = re.fullmatch(r"<class 'torch\..*\.(\w+)'>", arguments["activation_fn"])
        if not named or named[1] not in ACTIVATIONS:
            raise InputError(
                f"its activation is {arguments['activation_fn']}, and not one of"
                f" {', '.join(ACTIVATIONS)}"
            )
        activation = ACTIVATIONS[named[1]]
    *hidden, last = (
        Layer(weight, weights[name.removesuffix("weight") + "bias"], activation)
        for part in kind.parts
        for name, weight in weights.items()
        if re.fullmatch(rf"{re.escape(part)}(\.\d+)?\.weight", name)
    )
    squashes = kind.squashes or arguments.get("squash_output") is True
    return [*hidden, replace(last, activation="tanh" if squashes else "linear")]
