"""A simulator with one agent, as RLlib's single-agent runner takes it."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from simhitch.contract import Array, Simulator
from simhitch.randomness.seeds import episode_seeds, run_seed
from simhitch.targets.gymnasium import GymnasiumFace
from simhitch.targets.rllib.observations import ObservationForm
from simhitch.targets.vector import VectorFace


class SingleAgentFace(GymnasiumFace):
    def __init__(self, simulator: Simulator, *, normalize: bool, masks: bool) -> None:
        super().__init__(simulator, normalize=normalize, render_mode="rgb_array")
        self._form = ObservationForm(self._envs.view, masks)
        self.observation_space = self._form.space

    def _observation(self) -> Any:
        return self._form(self._envs.observation[0].copy(), self.action_masks())


class BatchFace(VectorFace):
    """Resets a world in the step after its end, as RLlib assumes without checking."""

    def __init__(self, simulator: Simulator, *, normalize: bool, masks: bool) -> None:
        mode = AutoresetMode.NEXT_STEP
        super().__init__(
            simulator, normalize=normalize, render_mode="rgb_array", autoreset_mode=mode
        )
        self._form = ObservationForm(self._envs.view, masks)
        self.single_observation_space = self._form.space
        self.observation_space = batch_space(self._form.space, self.num_envs)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if isinstance(seed, int):
            # RLlib's runners have consecutive seeds, so with `seed + i` they would share episodes.
            seed = episode_seeds(run_seed(seed), np.arange(self.num_envs)).tolist()
        observations, info = super().reset(seed=seed, options=options)
        return self._form(observations, self.action_masks()), info

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        observations, reward, terminated, truncated, info = super().step(actions)
        return self._form(observations, self.action_masks()), reward, terminated, truncated, info
