"""The weights of an actor or a critic: made, run in JAX, and turned into a NumPy `Network`.

"dense" is tanh layers and a linear last one, with weights as (in, out). The first reads the flat
inputs, and then the features of the "branches". A "skip" goes from the flat inputs to the outputs,
so that a linear control law is easy to find.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from simhitch.contract import Array, Field, Set
from simhitch.encoding.codec import width
from simhitch.policy import Layer, Network
from simhitch.training.architecture import RECORD_FEATURES, convolutions, has_branch, image_shape

Weights = dict[str, Any]

_MOST_SKIPPED = 32  # outputs
_LINEAR = 2.0**-10  # tanh(x) is x, to float32's precision, for numbers of this size


def new_weights(
    fields: Mapping[str, Field], flat: int, sizes: Sequence[int], rng: np.random.Generator
) -> Weights:
    """Random, but for the last layer: every output starts at 0. `sizes` ends in the outputs."""

    def layer(*shape: int, gain: float) -> Weights:
        weight = gain * rng.standard_normal(shape) / math.sqrt(max(math.prod(shape[:-1]), 1))
        return {"weight": weight.astype(np.float32), "bias": np.zeros(shape[-1], np.float32)}

    branches = {}
    for name, field in fields.items():
        if isinstance(field, Set):
            inputs = [width(field) // field.most - 1, RECORD_FEATURES]
            branches[name] = [layer(each, RECORD_FEATURES, gain=2**0.5) for each in inputs]
        elif has_branch(field):
            plan = convolutions(field.shape)
            branches[name] = [layer(k, k, a, b, gain=2**0.5) for a, b, k, _ in plan]
    inputs = [flat + sum(_features(fields[name]) for name in branches), *sizes]
    gains = [0.5, *[1] * (len(sizes) - 2), 0][-len(sizes) :]
    dense = [layer(*shape, gain=gain) for shape, gain in zip(pairwise(inputs), gains, strict=True)]
    skip = {"skip": np.zeros((flat, sizes[-1]), np.float32)}
    has_skip = len(sizes) > 1 and sizes[-1] <= _MOST_SKIPPED
    return {"branches": branches, "dense": dense} | (skip if has_skip else {})


def forward(weights: Weights, flat: Any, branched: Mapping[str, Any]) -> Any:
    features = [_branch(weights["branches"][name], branched[name]) for name in sorted(branched)]
    x = jnp.concatenate([flat, *features], axis=1)
    *hidden, last = weights["dense"]
    for layer in hidden:
        x = jnp.tanh(x @ layer["weight"] + layer["bias"])
    x = x @ last["weight"] + last["bias"]
    return x + flat @ weights["skip"] if "skip" in weights else x


def _branch(layers: Sequence[Weights], x: Any) -> Any:
    if x.ndim == 4:
        for layer, (*_, stride) in zip(layers, convolutions(x.shape[1:]), strict=True):
            x = jax.lax.conv_general_dilated(
                x,
                layer["weight"],
                (stride,) * 2,
                "VALID",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )
            x = jax.nn.relu(x + layer["bias"])
        return x.reshape(len(x), -1)
    present, x = x[..., :1], x[..., 1:]
    for layer in layers:
        x = jax.nn.relu(x @ layer["weight"] + layer["bias"])
    x *= present
    return jnp.concatenate([x.sum(axis=1) / jnp.maximum(present.sum(axis=1), 1), x.max(axis=1)], 1)


def with_inputs(weights: Weights, matrix: Array, offset: Array) -> Weights:
    """Weights that give for the flat inputs x what these give for `x @ matrix + offset`."""
    first, *rest = dense = [dict(each) for each in weights["dense"]]
    flat, branched = np.split(first["weight"], [matrix.shape[1]])
    first |= {"weight": np.vstack([matrix @ flat, branched]), "bias": first["bias"] + offset @ flat}
    if "skip" not in weights:
        return weights | {"dense": dense}
    rest[-1]["bias"] = rest[-1]["bias"] + offset @ weights["skip"]
    return weights | {"dense": dense, "skip": matrix @ weights["skip"]}


def with_outputs(weights: Weights, scale: Any, offset: Any = 0) -> Weights:
    """Weights whose outputs are those of these, times `scale`, plus `offset`."""
    *hidden, last = weights["dense"]
    last = {"weight": last["weight"] * scale, "bias": last["bias"] * scale + offset}
    skip = {"skip": weights["skip"] * scale} if "skip" in weights else {}
    return weights | {"dense": [*hidden, last]} | skip


def to_network(weights: Weights, fields: Mapping[str, Field], output_size: Any = 1) -> Network:
    """The skip becomes hidden units whose inputs are so small that their tanh is linear."""
    dense = [(each["weight"], each["bias"]) for each in weights["dense"]]
    if "skip" in weights:
        (first, bias), *middle, (last, last_bias) = dense
        count, shrunk = len(last_bias), _LINEAR / output_size
        skip = np.pad(weights["skip"], ((0, len(first) - len(weights["skip"])), (0, 0)))
        dense = [
            (np.hstack([first, skip * shrunk]), np.append(bias, last_bias * shrunk)),
            *((with_identity(w, count), np.append(b, np.zeros(count))) for w, b in middle),
            (np.vstack([last, np.eye(count) / shrunk]), np.zeros(count)),
        ]
    dense[0] = dense[0][0][_declared_order(fields, len(dense[0][0]))], dense[0][1]
    activations = ["tanh"] * (len(dense) - 1) + ["linear"]
    layers = [_layer(w.T, b, each) for (w, b), each in zip(dense, activations, strict=True)]
    branches = {name: _to_branch(each, fields[name]) for name, each in weights["branches"].items()}
    return Network(layers, branches)


def averaged(mean: Network | None, latest: Network, pace: float) -> Network:
    """The next of a running mean of networks."""
    if mean is None or not 0 < pace < 1:
        return latest

    def blend(olds: Sequence[Layer], news: Sequence[Layer]) -> list[Layer]:
        return [
            dataclasses.replace(
                new,
                weight=old.weight + pace * (new.weight - old.weight),
                bias=old.bias + pace * (new.bias - old.bias),
            )
            for old, new in zip(olds, news, strict=True)
        ]

    branches = {name: blend(each, latest.branches[name]) for name, each in mean.branches.items()}
    return Network(blend(mean.layers, latest.layers), branches)


def _to_branch(layers: Sequence[Weights], field: Field) -> list[Layer]:
    if isinstance(field, Set):
        return [_layer(each["weight"].T, each["bias"], "relu") for each in layers]
    return [
        _layer(each["weight"].transpose(3, 2, 0, 1), each["bias"], "relu", stride)
        for each, (*_, stride) in zip(layers, convolutions(field.shape), strict=True)
    ]


def _layer(weight: Array, bias: Array, activation: str, stride: int = 1) -> Layer:
    return Layer(weight.astype(np.float32), bias.astype(np.float32), activation, stride)


def with_identity(matrix: Array, count: int) -> Array:
    """A matrix that also passes so many further numbers on unchanged."""
    columns = matrix.shape[1]
    return np.vstack(
        [np.pad(matrix, ((0, 0), (0, count))), np.eye(count, columns + count, columns)]
    )


def _declared_order(fields: Mapping[str, Field], inputs: int) -> Array:
    """A `Network` reads each field's features in declared order, and the memory last."""
    branched = sorted(name for name, field in fields.items() if has_branch(field))
    ranks = {name: rank for rank, name in enumerate(fields)}
    sizes = {name: _features(field) for name, field in fields.items()}
    places = [(ranks[name], sizes[name]) for name in fields if name not in branched]
    places += [(len(fields), inputs - sum(sizes.values()))]
    places += [(ranks[name], sizes[name]) for name in branched]
    return np.argsort(np.repeat(*np.transpose(places)), kind="stable")


def _features(field: Field) -> int:
    if isinstance(field, Set):
        return 2 * RECORD_FEATURES
    if not has_branch(field):
        return width(field)
    size = np.array(image_shape(field.shape)[1:])
    for _, _, kernel, stride in (plan := convolutions(field.shape)):
        size = (size - kernel) // stride + 1
    return int(plan[-1][1] * size.prod())
