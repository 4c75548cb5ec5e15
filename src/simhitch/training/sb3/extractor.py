"""Sets and images for a Stable-Baselines3 policy."""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from simhitch.contract import Field
from simhitch.training.networks import Features


class FieldsExtractor(BaseFeaturesExtractor):
    """Pools over Sets and convolves images, within the codec's flat array."""

    def __init__(self, observation_space: spaces.Box, fields: Mapping[str, Field]) -> None:
        features = Features(fields)
        super().__init__(observation_space, features.size)
        self.features = features

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        return self.features.forward(flat)
