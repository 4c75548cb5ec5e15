"""Fits a network that another library has trained to a source's fields."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, Choice, Field, InputError, Integer, Role
from simhitch.encoding.codec import (
    ActionCodec,
    ObservationCodec,
    Scaling,
    declared_scaling,
    spans,
    width,
)
from simhitch.files.atomic import PathLike
from simhitch.policy.fit import JOINT_POLICY
from simhitch.policy.network import Layer, Network
from simhitch.policy.policy import RolePolicy

ACTIVATIONS = {
    "Tanh": "tanh",
    "ReLU": "relu",
    "LeakyReLU": "leaky_relu",
    "ELU": "elu",
    "SiLU": "silu",
}
"""Our name for each of torch's."""


@dataclass(frozen=True)
class Foreign:
    """An actor, and what is known of the spaces that it was trained on."""

    layers: Sequence[Layer]
    observation_bounds: tuple[Array, Array] | None
    """Flat. None where they are not known."""
    action_bounds: tuple[Array, Array] | None
    scales_actions: bool
    """Whether -1 to 1 is stretched over the action's bounds."""


def fitted(actor: Foreign, role: Role, statistics: PathLike | None) -> RolePolicy:
    if any(isinstance(each, Integer) and each.is_image for each in role.observation.values()):
        raise InputError(
            "it observes an image, which its library rescales and reorders out of sight"
        )
    layers = list(actor.layers)
    inputs, outputs = layers[0].weight.shape[1], len(layers[-1].bias)
    seen, acted = _places(role.observation, inputs), _places(role.action, outputs)
    if seen is None or acted is None:
        observed, due = (sum(map(width, each.values())) for each in (role.observation, role.action))
        joint = f". {JOINT_POLICY}" if math.isclose(observed / inputs, due / outputs) else ""
        raise InputError(
            f"it has {inputs} inputs and {outputs} outputs, for an observation of {observed}"
            f" numbers and an action of {due}{joint}"
        )
    layers[0] = Layer(seen(layers[0].weight.T).T, layers[0].bias, layers[0].activation)
    last = layers[-1]
    layers[-1] = Layer(acted(last.weight), acted(last.bias), last.activation)
    if _acts_in_physical_units(actor, role) and not actor.scales_actions:
        layers[-1] = _normalizing(layers[-1], ActionCodec(role.action))
    scaling, clip = _observation_scaling(actor, role), math.inf
    if statistics is not None:
        scaling, clip = _normalized(scaling, role, Path(statistics))
    return RolePolicy(role, scaling, clip, Network(layers))


def _places(fields: Mapping[str, Field], size: int) -> Callable[[Array], Array] | None:
    """Spreads the actor's `size` rows over the codec's. A bit is one number there, and two here."""
    used = np.ones(sum(map(width, fields.values())), bool)
    if size != len(used):
        for field, span in zip(fields.values(), spans(fields).values(), strict=True):
            if isinstance(field, Choice) and field.shape and field.count == 2:
                used[span][::2] = False

    def spread(rows: Array) -> Array:
        wide = np.zeros((len(used), *rows.shape[1:]), rows.dtype)
        wide[used] = rows
        return wide

    return spread if size == used.sum() else None


def _same(saved: tuple[Array, Array], bounds: tuple[Array, Array]) -> bool:
    ours, theirs = np.clip(bounds, -1e30, 1e30), np.clip(saved, -1e30, 1e30)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def _observation_scaling(actor: Foreign, role: Role) -> dict[str, Scaling]:
    """The saved bounds tell a raw environment from one of our faces, which scales."""
    saved = actor.observation_bounds
    for scaling in ({}, declared_scaling(role.observation)):
        if saved is None or _same(saved, ObservationCodec(role.observation, scaling).bounds()):
            return scaling
    raise InputError(_other_bounds("observations", saved))


def _acts_in_physical_units(actor: Foreign, role: Role) -> bool:
    saved = actor.action_bounds
    for normalize in (False, True):
        if saved is None or _same(saved, ActionCodec(role.action, normalize).bounds()):
            return not normalize
    raise InputError(_other_bounds("actions", saved))


def _other_bounds(what: str, saved: Any) -> str:
    return (
        f"its {what} run from {saved[0]} to {saved[1]}, and the source's do not; name the source"
        " with the wrappers that it was trained under"
    )


def _normalizing(layer: Layer, codec: ActionCodec) -> Layer:
    """The same layer, putting out -1 to 1 across each action's bounds."""
    center, scale = np.zeros(codec.width, np.float32), np.ones(codec.width, np.float32)
    for name, scaling in codec.scaling.items():
        center[codec.spans[name]], scale[codec.spans[name]] = map(np.ravel, scaling)
    return Layer(layer.weight / scale[:, None], (layer.bias - center) / scale)


def _normalized(
    before: Mapping[str, Scaling], role: Role, path: Path
) -> tuple[dict[str, Scaling], float]:
    """A running normalisation's scaling, applied after `before`."""
    try:
        with np.load(path, allow_pickle=False) as saved:
            mean, clip = saved["mean"].ravel(), float(saved.get("clip", 10))
            spread = np.sqrt(saved["var"].ravel() + saved.get("epsilon", 1e-8))
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} must be a .npz file of the arrays 'mean' and 'var'") from None
    size = sum(map(width, role.observation.values()))
    if len(mean) != size or len(spread) != size or not np.isfinite([mean, spread]).all():
        raise InputError(f"{path} must have a finite mean and var for each of {size} numbers")
    scaling = {}
    for name, span in spans(role.observation).items():
        field = role.observation[name]
        if name not in declared_scaling({name: field}):
            raise InputError(f"statistics apply to numbers, and {name!r} is not one")
        center, scale = before.get(name, (0.0, 1.0))
        shape = role.columns[name].shape
        scaling[name] = Scaling(
            np.asarray(center + scale * mean[span].reshape(shape)),
            np.asarray(scale * spread[span].reshape(shape)),
        )
    return scaling, clip
