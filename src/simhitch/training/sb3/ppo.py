"""PPO on the ledger's rows: real decisions only, each with the reward that it led to."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from simhitch.contract import TERMINATED, Array, Role, Rows, Values, take
from simhitch.stepping.ledger import Transitions
from simhitch.targets.spaces import action_space
from simhitch.training.advantages import Trajectories, value_offset
from simhitch.training.learner import State
from simhitch.training.sb3.extractor import FieldsExtractor
from simhitch.training.sb3.model import Sb3Learner
from simhitch.training.scaling import Scaler
from simhitch.training.settings import Settings

_STORED = ("observations", "action_masks", "log_probs", "actions")
_CHUNK = 2048  # rows in one pass of the value network


class Ppo(Sb3Learner):
    def __init__(self, role: Role, settings: Settings, scaler: Scaler) -> None:
        super().__init__(role, settings, scaler)
        self._returns = RunningMeanStd(epsilon=0)
        discrete = self.action_codec.discrete
        # PPO never reads a Box's bounds, but insists that they are finite.
        scores = spaces.Box(-1, 1, (self.action_codec.width,))
        self._build(
            MaskablePPO if discrete else PPO,
            action_space(self.action_codec) if discrete else scores,
            {"share_features_extractor": False}
            | ({} if discrete else {"log_std_init": settings.log_std}),
            n_steps=2,
            batch_size=2,
            n_epochs=settings.epochs,
            clip_range=settings.clip_range,
            ent_coef=settings.entropy,
        )
        self.model.lr_schedule = LinearSchedule(settings.learning_rate, 0, 1)

    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        memo = {"observations": self.codec.encode(rows.observation)}
        masks = []
        if self.action_codec.discrete:
            memo["action_masks"] = self.action_codec.mask(rows.allowed, len(rows))
            masks = [memo["action_masks"] if rows.allowed else None]
        with torch.no_grad():
            observations = torch.from_numpy(memo["observations"])
            distribution = self.model.policy.get_distribution(observations, *masks)
            actions = distribution.sample()
            memo["log_probs"] = distribution.log_prob(actions).numpy()
        memo["actions"] = actions.numpy()
        return self.action_codec.decode(memo["actions"], rows.allowed), memo

    def update(self, batch: Transitions, progress: float) -> dict[str, float]:
        if (count := len(batch.outcome)) < 2:
            return {}
        columns = self._columns(batch)
        # Whole minibatches only: a last one of a single row has no spread to normalise by.
        self.model.batch_size = max(count // self.settings.minibatches, 2)
        kept = np.random.permutation(count)[: count - count % self.model.batch_size]
        buffer = self.model.rollout_buffer
        for name, column in take(columns, kept).items():
            setattr(buffer, name, column.astype(np.float32, copy=False))
        buffer.buffer_size, buffer.full, buffer.generator_ready = len(kept), True, True
        self.model._current_progress_remaining = 1 - progress
        self.model.train()
        self.codec = self.scaler.codec()  # between rollouts, so that it matches the weights
        return self._figures()

    def actor(self) -> tuple[FieldsExtractor, Iterable[nn.Module]]:
        policy = self.model.policy
        return policy.pi_features_extractor, [*policy.mlp_extractor.policy_net, policy.action_net]

    def state(self) -> dict[str, Array]:
        returns = self._returns
        return super().state() | {"returns": np.array([returns.count, returns.mean, returns.var])}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._returns.count, self._returns.mean, self._returns.var = state["returns"]

    def _columns(self, transitions: Transitions) -> Values:
        """Those of SB3's rollout buffer."""
        outcome, trajectories = transitions.outcome, Trajectories.of(transitions)
        batch = {name: each for name, each in transitions.memo.items() if name in _STORED}
        status, reward, observed = outcome.status, outcome.reward, outcome.observation
        self.scaler.observe(observed)
        gamma = self.settings.gamma
        if self.settings.learn_scaling:
            self._returns.update(trajectories.discounted_sums(reward, gamma))
            reward = reward / (np.sqrt(self._returns.var + self._returns.mean**2) or 1)

        values = self._values(batch["observations"])
        following = trajectories.following(values)
        cut = np.flatnonzero(trajectories.is_last & (status != TERMINATED))
        if len(cut):
            following[cut] = self._values(self.codec.encode(take(observed, cut)))
        errors = reward + gamma * following - values
        goes_on = status != TERMINATED
        offset = value_offset(errors, gamma * goes_on)
        self.model.policy.value_net.bias.data += offset
        values, errors = values + offset, errors - offset * (1 - gamma * goes_on)
        advantages = trajectories.discounted_sums(errors, gamma * self.settings.gae_lambda)
        return batch | {"values": values, "advantages": advantages, "returns": advantages + values}

    def _values(self, observations: Array) -> Any:
        with torch.no_grad():
            chunks = torch.split(torch.from_numpy(observations), _CHUNK)
            values = torch.cat([self.model.policy.predict_values(each) for each in chunks])
        return values.numpy()[:, 0]
