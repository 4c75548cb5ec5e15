"""The torch side of a policy's network, and its conversion to the NumPy one."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import nn

from simhitch.contract import Field, Set
from simhitch.encoding.codec import spans, width
from simhitch.policy.network import Layer, has_channels_first
from simhitch.training.architecture import RECORD_FEATURES, convolutions, has_branch

_ACTIVATIONS = {nn.Tanh: "tanh", nn.ReLU: "relu"}
_SMALL_NETWORK = 200_000  # parameters


@contextmanager
def threads_for(networks: Iterable[nn.Module]) -> Iterator[None]:
    """On small networks, more threads than one only get in each other's way."""
    usual = torch.get_num_threads()
    sizes = (sum(each.numel() for each in network.parameters()) for network in networks)
    torch.set_num_threads(1 if max(sizes) < _SMALL_NETWORK else usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


class Features(nn.Module):
    """Turns the codec's flat array into features, as `Network` does in NumPy."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        super().__init__()
        self._spans = spans(fields)
        self.parts = nn.ModuleList(_part(field) for field in fields.values())
        self._plain = all(isinstance(each, nn.Identity) for each in self.parts)
        with torch.no_grad():
            self.size: int = self(torch.zeros(1, sum(map(width, fields.values())))).shape[1]

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        if self._plain:
            return flat
        pairs = zip(self.parts, self._spans.values(), strict=True)
        return torch.cat([each(flat[..., span]) for each, span in pairs], dim=-1)

    def branches(self) -> dict[str, list[Layer]]:
        return {
            name: to_layers(each.layers)
            for name, each in zip(self._spans, self.parts, strict=True)
            if isinstance(each, _SetPooling | _Convolutions)
        }


def to_layers(modules: Iterable[nn.Module]) -> list[Layer]:
    """NumPy copies of dense and convolutional layers, each with the activation that follows it."""
    layers: list[Layer] = []
    for module in modules:
        if isinstance(module, nn.Linear | nn.Conv2d):
            assert module.bias is not None
            weight, bias = (each.numpy(force=True).copy() for each in (module.weight, module.bias))
            stride = module.stride[0] if isinstance(module, nn.Conv2d) else 1
            layers.append(Layer(weight, bias, stride=stride))
        else:
            last = layers.pop()
            layers.append(Layer(last.weight, last.bias, _ACTIVATIONS[type(module)], last.stride))
    return layers


def _part(field: Field) -> nn.Module:
    if isinstance(field, Set):
        return _SetPooling(width(field) // field.most)
    return _Convolutions(field.shape) if has_branch(field) else nn.Identity()


class _SetPooling(nn.Module):
    """The same network on each record, and then the mean and maximum over the records."""

    def __init__(self, slot_width: int) -> None:
        super().__init__()
        self._slot_width = slot_width
        self.layers = nn.Sequential(
            nn.Linear(slot_width - 1, RECORD_FEATURES),
            nn.ReLU(),
            nn.Linear(RECORD_FEATURES, RECORD_FEATURES),
            nn.ReLU(),
        )

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        slots = torch.unflatten(flat, -1, (-1, self._slot_width))
        counts = slots[..., :1].sum(dim=-2)
        slots = slots[..., : max(int(counts.max()), 1), :]  # records come first; skip the rest
        records = self.layers(slots[..., 1:]) * slots[..., :1]
        return torch.cat([records.sum(dim=-2) / counts.clamp(min=1), records.amax(dim=-2)], dim=-1)


class _Convolutions(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = shape
        self.layers = nn.Sequential()
        for sizes in convolutions(shape):
            self.layers.extend([nn.Conv2d(*sizes), nn.ReLU()])

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        images = flat.reshape(math.prod(flat.shape[:-1]), *self._shape)
        if not has_channels_first(self._shape):
            images = images.permute(0, 3, 1, 2)
        features: torch.Tensor = self.layers(images).permute(0, 2, 3, 1)
        return features.reshape(*flat.shape[:-1], -1)
