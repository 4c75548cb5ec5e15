"""Fits a network that another library has trained to a source's fields."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, Choice, Field, InputError, Integer, Role, Simulator
from simhitch.contract.errors import say_mended
from simhitch.controllers.trained_spaces import (
    Space,
    acts_scaled,
    observed_fields,
    observer,
    observes_scaled,
)
from simhitch.controllers.vec_normalize import LastObservations, was_normalized
from simhitch.encoding.codec import (
    ActionCodec,
    Scaling,
    declared_scaling,
    spans,
    width,
)
from simhitch.files.atomic import PathLike
from simhitch.policy.fit import JOINT_POLICY
from simhitch.policy.network import Layer, Network
from simhitch.policy.role import RolePolicy
from simhitch.targets.spaces import normalize_of

ACTIVATIONS = {
    "Tanh": "tanh",
    "ReLU": "relu",
    "LeakyReLU": "leaky_relu",
    "ELU": "elu",
    "SiLU": "silu",
}
"""Our name for each of torch's."""

_STATISTICS = (
    "trained under VecNormalize, whose statistics are in a separate pickle that simhitch does"
    " not open. Where you can load it, run numpy.savez('statistics.npz', mean=env.obs_rms.mean,"
    " var=env.obs_rms.var, clip=env.clip_obs, epsilon=env.epsilon) and add --statistics"
    " statistics.npz; or add --statistics none if its observations were not normalised"
)


@dataclass(frozen=True)
class Actor:
    """Another library's network, with the spaces that it was trained on."""

    layers: Sequence[Layer]
    observation_space: Space
    action_space: Space
    unsquashes: bool
    """Whether its library stretches -1 to 1 over a Box's bounds."""
    clips: bool
    """Whether its library then holds the action within them."""
    last_observations: LastObservations | None = None


def fitted_policies(
    actors: Mapping[str, Actor],
    simulator: Simulator,
    statistics: PathLike | None,
    normalize: bool | None,
) -> dict[str, RolePolicy]:
    """A policy for each role, from an actor for each or one for all.

    `statistics` is a file, or "none". `normalize` is that of the face that they were trained on.
    """
    roles = simulator.spec.roles
    if len(actors) == 1:
        actors = dict.fromkeys(roles, *actors.values())
    elif not actors.keys() >= roles.keys():
        raise InputError(
            f"its modules are {', '.join(actors)}, but the roles are {', '.join(roles)}"
        )
    policies: dict[str, RolePolicy] = {}
    for name, role in roles.items():
        actor = actors[name]
        layers = _layers(actor, role)
        scaled = _observes_scaled(actor, role, normalize)
        scaling, clip = declared_scaling(role.observation) if scaled else {}, math.inf
        if statistics is None and not policies:
            _check_needs_no_statistics(actor, simulator, role, scaled)
        if statistics is not None and statistics != "none":
            scaling, clip = _normalized(scaling, role, Path(statistics))
        policies[name] = RolePolicy(
            role, scaling, clip, Network(layers), sample_time=simulator.spec.sample_time
        )
    return policies


def _layers(actor: Actor, role: Role) -> list[Layer]:
    """The actor's layers, between our codecs."""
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
    for space in (actor.observation_space, actor.action_space):
        for part in space.values() if isinstance(space, spaces.Dict) else [space]:
            if np.any(getattr(part, "start", 0)):
                raise InputError(f"it was trained on {part}, whose start its library ignores")
    layers[0] = replace(layers[0], weight=seen(layers[0].weight.T).T)
    layers[-1] = replace(layers[-1], weight=acted(layers[-1].weight), bias=acted(layers[-1].bias))
    scaled = acts_scaled(actor.action_space, role)
    if isinstance(actor.action_space, spaces.Box):
        codec = ActionCodec(role.action)
        layers[-1:] = _rescaled(layers[-1], _action_scaling(actor, codec, scaled))
        if actor.clips and codec.choices and actor.layers[-1].activation != "tanh":
            layers += _clipping_scores(codec)
    return layers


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


def _observes_scaled(actor: Actor, role: Role, normalize: bool | None) -> bool:
    space = actor.observation_space
    names = list(observed_fields(space))
    if set(names) == set(role.observation) and names != list(role.observation):
        raise InputError(f"it observes {', '.join(names)} in that order, and the source does not")
    known = normalize_of(space)
    scaled = observes_scaled(space, role, normalize if known is None else known)
    if scaled is None:
        raise InputError(
            "it does not tell whether its observations were scaled. Add --normalize if it was"
            " trained on a face as that is by default, or --no-normalize if it saw physical values"
        )
    return scaled


def _check_needs_no_statistics(
    actor: Actor, simulator: Simulator, role: Role, scaled: bool
) -> None:
    saved = actor.last_observations
    if saved is None or saved.original is None:
        return
    normalized = was_normalized(saved, simulator, observer(saved.space, role, scaled))
    if normalized:
        raise InputError(f"it {'seems to have been' if saved.off_policy else 'was'} {_STATISTICS}")
    if normalized is None:
        say_mended(
            "an off-policy checkpoint does not tell whether it was trained under VecNormalize, and"
            " this one is taken not to have been; say so with --statistics none, or else give"
            " --statistics FILE.npz"
        )


def _action_scaling(actor: Actor, codec: ActionCodec, scaled: bool) -> Scaling:
    """`center + scale * output` is what `codec` decodes to the action that the library takes."""
    box = actor.action_space
    assert isinstance(box, spaces.Box)
    center, scale = np.zeros(codec.width), np.ones(codec.width)
    if actor.unsquashes:
        low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
        center, scale = high / 2 + low / 2, high / 2 - low / 2
    for name, ours in {} if scaled else codec.scaling.items():
        span = codec.spans[name]
        center[span] = (center[span] - ours.center.ravel()) / ours.scale.ravel()
        scale[span] /= ours.scale.ravel()
    return Scaling(center, scale)


def _rescaled(layer: Layer, scaling: Scaling) -> list[Layer]:
    center, scale = (each.astype(np.float32) for each in scaling)
    if layer.activation == "linear":
        return [Layer(layer.weight * scale[:, None], layer.bias * scale + center)]
    unchanged = np.allclose(scale, 1, atol=0, rtol=1e-6) and np.allclose(center, 0, atol=1e-6)
    return [layer] if unchanged else [layer, Layer(np.diag(scale), center)]


def _clipping_scores(codec: ActionCodec) -> list[Layer]:
    """Holds each Choice's scores within -1 and 1, so that those beyond tie as they did.

    That is `relu(2 - relu(1 - x)) - 1`. Other outputs pass as `relu(x) - relu(-x)`.
    """
    is_score = np.zeros(codec.width, np.float32)
    for name in codec.choices:
        is_score[codec.spans[name]] = 1
    score, other, none = np.diag(is_score), np.diag(1 - is_score), 0 * is_score
    return [
        Layer(np.vstack([other - score, -other]), np.hstack([is_score, none]), "relu"),
        Layer(
            np.block([[other - score, 0 * other], [0 * other, other]]),
            np.hstack([2 * is_score, none]),
            "relu",
        ),
        Layer(np.hstack([other + score, -other]), -is_score),
    ]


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
