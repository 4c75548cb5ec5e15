"""A trained network's forward pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simhitch.contract import Array, InputError, Set, Values
from simhitch.encoding.codec import ObservationCodec

ACTIVATIONS: Mapping[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


@dataclass(frozen=True)
class Layer:
    """Dense if `weight` is (out, in). If it is (out, in, height, width), a convolution without
    padding over images that have their channels last.
    """

    weight: Array
    bias: Array
    activation: str = "linear"
    stride: int = 1

    def __call__(self, x: Array) -> Array:
        if self.weight.ndim == 4:
            windows = sliding_window_view(x, self.weight.shape[2:], axis=(1, 2))
            x = np.tensordot(
                windows[:, :: self.stride, :: self.stride], self.weight, ((3, 4, 5), (1, 2, 3))
            )
        else:
            x = x @ self.weight.T
        return ACTIVATIONS[self.activation](x + self.bias)


@dataclass(frozen=True)
class Network:
    """Turns each field into features, joins them in declared order, and applies `layers`.

    A field without a branch is its own features. An image's branch is convolutions, flattened with
    channels last. A Set's branch runs on each record and ends in a ReLU; its features are the mean
    and then the maximum over the records (0 for none), so neither order nor count matters.
    """

    layers: Sequence[Layer]
    branches: Mapping[str, Sequence[Layer]] = field(default_factory=dict)

    def inputs(self, codec: ObservationCodec, observation: Values) -> dict[str, Array]:
        """Each field, encoded and in the shape that its branch takes; flat if it has none."""
        if self.branches or codec.has_set:
            return {name: self._input(codec, name, observation) for name in codec.fields}
        flat = codec.encode(observation)
        return {name: flat[:, span] for name, span in codec.spans.items()}

    def __call__(self, inputs: Values, memory: Array | None = None) -> Array:
        """The scores. What is read of a memory comes after the fields' features."""
        features = [self._features(name, x) for name, x in inputs.items()]
        features += [] if memory is None else [memory]
        return through(self.layers, side_by_side(features))

    def _input(self, codec: ObservationCodec, name: str, observation: Values) -> Array:
        x = codec.encode_field(name, observation).astype(np.float32)
        declared = codec.fields[name]
        if name not in self.branches:
            if isinstance(declared, Set):
                x = _in_slots(name, x, declared.most)
            return x.reshape(len(x), -1)
        if isinstance(declared, Set):
            return x
        images = x.reshape(-1, *declared.shape)
        return np.moveaxis(images, 1, -1) if has_channels_first(declared.shape) else images

    def _features(self, name: str, x: Array) -> Array:
        if name not in self.branches:
            return x
        if x.ndim == 4:
            return through(self.branches[name], x).reshape(len(x), -1)
        present = x[..., :1]
        records = through(self.branches[name], x[..., 1:]) * present
        mean = records.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
        return np.concatenate([mean, records.max(axis=1, initial=0)], axis=1)


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether an image's first axis is its shortest."""
    return shape[0] < min(shape[1:])


def _in_slots(name: str, slots: Array, most: int) -> Array:
    """A network that does not pool over a Set has inputs for exactly `most` records."""
    if slots[:, most:].any():
        raise InputError(
            f"this policy does not pool over {name!r}; it takes {most} records at most"
        )
    return np.pad(slots[:, :most], ((0, 0), (0, max(most - slots.shape[1], 0)), (0, 0)))


def side_by_side(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def through(layers: Sequence[Layer], x: Array) -> Array:
    for layer in layers:
        x = layer(x)
    return x
