"""One role's actor and critic, as an RLlib module."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchDiagGaussian,
    TorchMultiCategorical,
)
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from simhitch.contract import Role
from simhitch.encoding.codec import ActionCodec, ObservationCodec
from simhitch.policy.network import Network
from simhitch.targets.rllib.masks import MASK, masked
from simhitch.targets.spaces import action_space
from simhitch.training.networks import Features, to_layers
from simhitch.training.scaling import CLIP
from simhitch.training.settings import Settings


class RoleModule(TorchRLModule, ValueFunctionAPI):  # type: ignore[misc]
    """Reads the codec's flat array and, if the actions are discrete, a column of masks."""

    @classmethod
    def spec(cls, role: Role, settings: Settings) -> Any:
        flat = spaces.Box(-CLIP, CLIP, (ObservationCodec(role.observation).width,), np.float32)
        details = {"role": role.to_json(), "hidden": settings.hidden, "log_std": settings.log_std}
        return RLModuleSpec(cls, flat, action_space(ActionCodec(role.action)), model_config=details)

    def setup(self) -> None:
        self.role = role = Role.from_json(self.model_config["role"])
        hidden = self.model_config["hidden"]
        self.codec = codec = ActionCodec(role.action)
        # The actor starts near 0, so that the first actions come from exploration alone.
        self.actor = _network(Features(role.observation), hidden, codec.width, last_gain=0.01)
        self.critic = _network(Features(role.observation), hidden, 1, last_gain=1)
        if codec.discrete:
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(
                input_lens=codec.counts
            )
        else:
            self.action_dist_cls = TorchDiagGaussian
            self.log_std = nn.Parameter(torch.full((codec.width,), self.model_config["log_std"]))

    def compute_values(self, batch: Mapping[str, Any], embeddings: Any = None) -> Any:
        return self.critic(batch[Columns.OBS]).squeeze(-1)

    def network(self) -> Network:
        features, *layers = self.actor
        assert isinstance(features, Features)
        return Network(to_layers(layers), features.branches())

    def _forward(self, batch: Mapping[str, Any], **_: Any) -> dict[str, torch.Tensor]:
        scores = self.actor(batch[Columns.OBS])
        if self.codec.discrete:
            return {Columns.ACTION_DIST_INPUTS: masked(scores, batch[MASK])}
        return {Columns.ACTION_DIST_INPUTS: torch.cat([scores, self.log_std.expand_as(scores)], -1)}


def _network(
    features: Features, hidden: Sequence[int], outputs: int, last_gain: float
) -> nn.Sequential:
    def dense(inputs: int, outputs: int, gain: float) -> nn.Linear:
        layer = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
        return layer

    sizes = [features.size, *hidden]
    network = nn.Sequential(features)
    for inputs, size in pairwise(sizes):
        network.extend([dense(inputs, size, math.sqrt(2)), nn.Tanh()])
    return network.append(dense(sizes[-1], outputs, last_gain))
