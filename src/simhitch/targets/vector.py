"""A simulator as a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simhitch.contract import TERMINATED, TRUNCATED, Array, InputError, Simulator, unknown
from simhitch.targets.lanes import Lanes

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}


class VectorFace(VectorEnv[Array, Array, Array]):
    """A lane for each agent of each world. `info` holds the metrics, and any "action_mask"."""

    def __init__(
        self,
        simulator: Simulator,
        *,
        normalize: bool,
        render_mode: str | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        self._lanes = Lanes(simulator, normalize)
        self._mode = _autoreset_mode(autoreset_mode)
        self._worlds = np.arange(simulator.worlds)
        self._begun = False
        self._every_lane = np.broadcast_to(True, self._lanes.count)  # read-only, so it is shared
        self.metadata = {
            "autoreset_mode": self._mode,
            "render_modes": ["rgb_array"],
            "render_fps": 20,
        }
        self.render_mode = render_mode
        self.num_envs = self._lanes.count
        self.single_observation_space = self._lanes.view.observation_space
        self.single_action_space = self._lanes.view.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        worlds = self._worlds
        if options and "reset_mask" in options:
            worlds = self._masked(np.asarray(options["reset_mask"]))
        self._lanes.seed(worlds, seed)
        if isinstance(seed, int):
            super().reset(seed=seed)
        if len(worlds):
            self._lanes.reset(worlds, options)
        self._begun = True
        return self._lanes.observation.copy(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        lanes = self._lanes
        if self._mode is AutoresetMode.NEXT_STEP and self._begun:
            lanes.step_or_reset(actions)
        else:
            lanes.step(actions)
        outcome = lanes.reward.copy(), lanes.status == TERMINATED, lanes.status == TRUNCATED
        info = self._info()
        if self._mode is AutoresetMode.SAME_STEP and np.count_nonzero(lanes.state):
            final = self._final(info)
            lanes.reset(lanes.state.nonzero()[0])
            info = self._info() | final
        return lanes.observation.copy(), *outcome, info

    def action_masks(self) -> Array:
        return self._lanes.masks()

    def render(self) -> Any:
        return tuple(map(self._lanes.render, self._worlds.tolist())) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._lanes.simulator.close()

    def _masked(self, mask: Array) -> Array:
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f'options["reset_mask"] must be {self.num_envs} bools')
        by_world = mask.reshape(len(self._worlds), -1)
        if (by_world != by_world[:, :1]).any():
            raise InputError('options["reset_mask"] must take all lanes of a world, or none')
        return np.flatnonzero(by_world[:, 0])

    def _info(self) -> dict[str, Any]:
        details = self._lanes.details()
        return details | {f"_{name}": self._every_lane for name in details}

    def _final(self, info: dict[str, Any]) -> dict[str, Any]:
        ended = self._lanes.status != 0
        observations = np.full(self.num_envs, None, object)
        observations[ended] = np.fromiter(self._lanes.observation[ended], object)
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
