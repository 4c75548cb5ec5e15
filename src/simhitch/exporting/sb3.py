"""Turns a Stable-Baselines3 checkpoint into a policy for a source's fields."""

import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import simhitch
from simhitch.contract import Array, Choice, Field, InputError, Integer, Role
from simhitch.core.codec import ActionCodec, ObservationCodec, Scaling, declared_scaling, spans, width
from simhitch.core.files import PathLike
from simhitch.exporting.sb3_file import Sb3Checkpoint, read_checkpoint
from simhitch.policy.fit import JOINT_POLICY
from simhitch.policy.network import Layer, Network
from simhitch.policy.policy import Policy, RolePolicy
from simhitch.running.resolve import make

_VEC_NORMALIZE = (
    "was trained under VecNormalize, whose statistics are in a separate pickle that simhitch does"
    " not open. Where you can load it, run numpy.savez('statistics.npz', mean=env.obs_rms.mean,"
    " var=env.obs_rms.var, clip=env.clip_obs, epsilon=env.epsilon) and add --statistics"
    " statistics.npz; or add --statistics none if it had norm_obs=False"
)


def from_sb3(
    path: Path, source: Any, options: Mapping[str, Any], statistics: PathLike | None = None
) -> Policy:
    checkpoint = read_checkpoint(path)
    if checkpoint.used_vec_normalize and statistics is None:
        raise InputError(f"{path} {_VEC_NORMALIZE}")
    with make(source, **options) as simulator:
        spec = simulator.spec
    if len(spec.roles) > 1:
        raise InputError(f"{path} is one policy, but {spec.name} has roles {', '.join(spec.roles)}")
    ((name, role),) = spec.roles.items()
    try:
        policy = _fitted(checkpoint, role, None if statistics in (None, "none") else statistics)
    except InputError as error:
        raise InputError(f"{path} does not fit {spec.name}: {error}") from None
    about = {"simulator": spec.name, "library": "sb3", "steps": checkpoint.steps}
    return Policy({name: policy}, about | {"simhitch": simhitch.__version__})


def _fitted(checkpoint: Sb3Checkpoint, role: Role, statistics: PathLike | None) -> RolePolicy:
    if any(isinstance(each, Integer) and each.is_image for each in role.observation.values()):
        raise InputError("it observes an image, which SB3 rescales and reorders out of sight")
    layers = list(checkpoint.layers)
    inputs, outputs = layers[0].weight.shape[1], len(layers[-1].bias)
    seen, acted = _places(role.observation, inputs), _places(role.action, outputs)
    if seen is None or acted is None:
        observed, due = (sum(map(width, each.values())) for each in (role.observation, role.action))
        joint = f". {JOINT_POLICY}" if math.isclose(observed / inputs, due / outputs) else ""
        raise InputError(
            f"it has {inputs} inputs and {outputs} outputs, for an observation of {observed} numbers"
            f" and an action of {due}{joint}"
        )
    layers[0] = Layer(seen(layers[0].weight.T).T, layers[0].bias, layers[0].activation)
    last = layers[-1]
    layers[-1] = Layer(acted(last.weight), acted(last.bias), last.activation)
    if _acts_in_physical_units(checkpoint, role) and last.activation == "linear":
        layers[-1] = _normalizing(layers[-1], ActionCodec(role.action))
    scaling, clip = _observation_scaling(checkpoint, role), math.inf
    if statistics is not None:
        scaling, clip = _normalized(scaling, role, Path(statistics))
    return RolePolicy(role, scaling, clip, Network(layers))


def _places(fields: Mapping[str, Field], size: int) -> Callable[[Array], Array] | None:
    """Spreads SB3's `size` rows over the codec's. A bit is one number there, and two here."""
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


def _observation_scaling(checkpoint: Sb3Checkpoint, role: Role) -> dict[str, Scaling]:
    """The saved bounds tell a raw environment from one of our faces, which scales."""
    saved = checkpoint.observation_bounds
    for scaling in ({}, declared_scaling(role.observation)):
        if saved is None or _same(saved, ObservationCodec(role.observation, scaling).bounds()):
            return scaling
    raise InputError(_other_bounds("observations", saved))


def _acts_in_physical_units(checkpoint: Sb3Checkpoint, role: Role) -> bool:
    saved = checkpoint.action_bounds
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
    """VecNormalize's scaling, applied after `before`."""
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
