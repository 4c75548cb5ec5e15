"""SAC and DQN, which learn many times from each decision."""

from collections.abc import Iterable

import numpy as np
import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.utils import LinearSchedule, polyak_update
from torch import nn

from simhitch.contract import TERMINATED, Array, InputError, Role, Rows, Values
from simhitch.stepping.ledger import Transitions
from simhitch.targets.spaces import action_space
from simhitch.training.learner import State
from simhitch.training.sb3.extractor import FieldsExtractor
from simhitch.training.sb3.model import Sb3Learner
from simhitch.training.scaling import Scaler
from simhitch.training.settings import Settings

_STORED = ("observations", "next_observations", "actions", "rewards", "dones")
_EXPLORING, _LEAST_RANDOM = 0.2, 0.03  # DQN's random share falls over this part of a run, to this
_TARGET_SHARE = 0.01  # how far a target network moves with each gradient step


class _Replaying(Sb3Learner):
    """Scaling is fixed after the warm-up, so that what is stored stays comparable."""

    on_policy = False
    _reward_scale = 1.0
    _steps_due = 0.0

    def warm_up(self, experience: Transitions) -> None:
        memo, outcome = experience.memo, experience.outcome
        if self.settings.learn_scaling:
            self._reward_scale = float(np.sqrt(np.mean(outcome.reward**2))) or 1.0
        observation = {name: memo[f"observation.{name}"] for name in self.role.columns}
        action = {name: memo[f"action.{name}"] for name in self.role.action}
        memo = self._memo(self.codec.encode(observation), self.action_codec.encode(action))
        self._store(Transitions(memo, outcome))

    def _store(self, transitions: Transitions) -> None:
        memo, outcome = transitions.memo, transitions.outcome
        columns = (
            memo["observations"],
            self.codec.encode(outcome.observation),
            memo["actions"],
            outcome.reward / self._reward_scale,
            outcome.status == TERMINATED,
        )
        for row in zip(*columns, strict=True):
            self.model.replay_buffer.add(*row, [{}])
        self._steps_due += len(outcome) * self.settings.replays

    def update(self, batch: Transitions, progress: float) -> dict[str, float]:
        self._store(batch)
        self.model._current_progress_remaining = 1 - progress
        while self._steps_due >= 1:
            self._steps_due -= 1
            self._gradient_step()
        return self._figures()

    def state(self) -> dict[str, Array]:
        buffer = self.model.replay_buffer
        oldest_first = np.roll(np.arange(buffer.size()), -buffer.pos)
        stored = {f"replay/{name}": getattr(buffer, name)[oldest_first] for name in _STORED}
        return super().state() | stored | {"reward_scale": np.array(self._reward_scale)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._reward_scale = float(state["reward_scale"])
        buffer = self.model.replay_buffer
        count = min(len(state["replay/rewards"]), buffer.buffer_size)
        for name in _STORED:
            getattr(buffer, name)[:count] = state[f"replay/{name}"][-count:]
        buffer.pos, buffer.full = count % buffer.buffer_size, count == buffer.buffer_size

    def _gradient_step(self) -> None:
        self.model.train(gradient_steps=1, batch_size=self.settings.batch_size)

    def _memo(self, observations: Array, actions: Array) -> Values:
        return {"observations": observations, "actions": actions}


class Sac(_Replaying):
    def __init__(self, role: Role, settings: Settings, scaler: Scaler) -> None:
        super().__init__(role, settings, scaler)
        self._build(
            SAC,
            action_space(self.action_codec),
            {},
            buffer_size=settings.buffer_size,
            tau=_TARGET_SHARE,
            ent_coef="auto_0.1",
            target_entropy=-self.action_codec.width,
        )

    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        observations = self.codec.encode(rows.observation)
        with torch.no_grad():
            actions = self.model.actor(torch.from_numpy(observations)).numpy()
        return self.action_codec.decode(actions, rows.allowed), self._memo(observations, actions)

    def actor(self) -> tuple[FieldsExtractor, Iterable[nn.Module]]:
        actor = self.model.actor
        return actor.features_extractor, [*actor.latent_pi, actor.mu, nn.Tanh()]

    def state(self) -> dict[str, Array]:
        return super().state() | {"log_entropy": self.model.log_ent_coef.numpy(force=True).copy()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.model.log_ent_coef.data = torch.tensor(state["log_entropy"])


class Dqn(_Replaying):
    def __init__(self, role: Role, settings: Settings, scaler: Scaler) -> None:
        super().__init__(role, settings, scaler)
        self._build(DQN, action_space(self.action_codec), {}, buffer_size=settings.buffer_size)
        self.model.lr_schedule = LinearSchedule(settings.learning_rate, 0, 1)

    def act(self, rows: Rows, progress: float) -> tuple[Values, Values]:
        if rows.allowed:
            raise InputError("dqn cannot learn with action masks; use --algo ppo")
        observations = self.codec.encode(rows.observation)
        with torch.no_grad():
            best = self.model.q_net(torch.from_numpy(observations)).argmax(dim=1).numpy()
        explores = np.random.random(len(rows)) < max(1 - progress / _EXPLORING, _LEAST_RANDOM)
        chance = np.random.randint(self.action_codec.width, size=len(rows))
        actions = np.where(explores, chance, best)[:, None]
        return self.action_codec.decode(actions), self._memo(observations, actions)

    def actor(self) -> tuple[FieldsExtractor, Iterable[nn.Module]]:
        return self.model.q_net.features_extractor, self.model.q_net.q_net

    def _gradient_step(self) -> None:
        super()._gradient_step()
        model = self.model
        polyak_update(model.q_net.parameters(), model.q_net_target.parameters(), _TARGET_SHARE)
