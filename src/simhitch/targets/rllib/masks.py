"""Action masks, which RLlib leaves to the module."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.columns import Columns

OBSERVATIONS, MASK = "observations", "action_mask"
"""The entries of an observation with a mask, named as in RLlib's own example."""

_NEVER = -1e9  # finite, so that the entropy and its gradient are too


def masked(logits: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
    return logits.masked_fill(allowed == 0, _NEVER)


class MaskedPpoModule(DefaultPPOTorchRLModule):  # type: ignore[misc]
    """RLlib's default module for PPO, which never takes an action that the mask forbids."""

    def __init__(self, *, observation_space: Any, **rest: Any) -> None:
        super().__init__(observation_space=observation_space[OBSERVATIONS], **rest)
        self.observation_space = observation_space

    def compute_values(self, batch: Mapping[str, Any], embeddings: Any = None) -> Any:
        return super().compute_values(_without_mask(batch), embeddings)

    def _forward(self, batch: Mapping[str, Any], **rest: Any) -> dict[str, Any]:
        return _with_mask(super()._forward(_without_mask(batch), **rest), batch)

    def _forward_train(self, batch: Mapping[str, Any], **rest: Any) -> dict[str, Any]:
        return _with_mask(super()._forward_train(_without_mask(batch), **rest), batch)


def _without_mask(batch: Mapping[str, Any]) -> dict[str, Any]:
    return {**batch, Columns.OBS: batch[Columns.OBS][OBSERVATIONS]}


def _with_mask(output: dict[str, Any], batch: Mapping[str, Any]) -> dict[str, Any]:
    logits = masked(output[Columns.ACTION_DIST_INPUTS], batch[Columns.OBS][MASK])
    return output | {Columns.ACTION_DIST_INPUTS: logits}
