"""A simulator as a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simhitch.contract import TERMINATED, TRUNCATED, Array, InputError, Simulator, unknown
from simhitch.targets.spaces import render_metadata
from simhitch.targets.sub_envs import SubEnvs

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
# NumPy compares with an array of the same type in half the time.
_TERMINATED, _TRUNCATED = np.array(TERMINATED, np.int8), np.array(TRUNCATED, np.int8)


class VectorFace(VectorEnv[Array, Array, Array]):
    """A sub-environment for each agent of each world. `info` holds the metrics, and any
    "action_mask".
    """

    def __init__(
        self,
        simulator: Simulator,
        *,
        normalize: bool,
        render_mode: str | None,
        autoreset_mode: AutoresetMode | str,
        max_episode_steps: int | None = None,
    ) -> None:
        self._envs = SubEnvs(simulator, normalize, max_episode_steps)
        self._mode = _autoreset_mode(autoreset_mode)
        self._worlds = np.arange(simulator.worlds)
        self._begun = False
        self._every_env = np.broadcast_to(True, self._envs.count)  # read-only, so it is shared
        self.metadata = {"autoreset_mode": self._mode, **render_metadata()}
        self.render_mode = render_mode
        self.num_envs = self._envs.count
        self.single_observation_space = self._envs.view.observation_space
        self.single_action_space = self._envs.view.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        worlds = self._worlds
        if options and "reset_mask" in options:
            worlds = self._masked(np.asarray(options["reset_mask"]))
        self._envs.seed(worlds, seed)
        if isinstance(seed, int):
            super().reset(seed=seed)
        if len(worlds):
            self._envs.reset(worlds, options)
        self._begun = True
        return self._envs.observation.copy(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        envs = self._envs
        if self._mode is AutoresetMode.NEXT_STEP and self._begun:
            envs.step_or_reset(actions)
        else:
            envs.step(actions)
        outcome = envs.reward.copy(), envs.status == _TERMINATED, envs.status == _TRUNCATED
        info = self._info()
        if self._mode is AutoresetMode.SAME_STEP and np.count_nonzero(envs.state):
            final = self._final(info)
            envs.reset(envs.state.nonzero()[0])
            info = self._info() | final
        return envs.observation.copy(), *outcome, info

    def action_masks(self) -> Array:
        return self._envs.masks()

    def render(self) -> Any:
        return tuple(map(self._envs.render, self._worlds.tolist())) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._envs.simulator.close()

    def _masked(self, mask: Array) -> Array:
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f'options["reset_mask"] must be {self.num_envs} bools')
        by_world = mask.reshape(len(self._worlds), -1)
        if (by_world != by_world[:, :1]).any():
            raise InputError('options["reset_mask"] must take all agents of a world, or none')
        return np.flatnonzero(by_world[:, 0])

    def _info(self) -> dict[str, Any]:
        details = self._envs.details()
        for name in list(details):
            details[f"_{name}"] = self._every_env
        return details

    def _final(self, info: dict[str, Any]) -> dict[str, Any]:
        ended = self._envs.status != 0
        observations = np.full(self.num_envs, None, object)
        observations[ended] = np.fromiter(self._envs.observation[ended], object)
        return {
            "final_obs": observations,
            "_final_obs": ended,
            "final_info": {
                name: ended.copy() if name.startswith("_") else each for name, each in info.items()
            },
            "_final_info": ended.copy(),
        }


def _autoreset_mode(given: AutoresetMode | str) -> AutoresetMode:
    if given in _MODES:
        return _MODES[str(given)]
    try:
        return AutoresetMode(given)
    except ValueError:
        raise unknown("autoreset mode", given, _MODES) from None
