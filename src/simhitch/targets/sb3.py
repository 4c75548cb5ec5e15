"""A simulator as a Stable-Baselines3 vector environment."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from simhitch.contract import TRUNCATED, Array, Simulator
from simhitch.targets.lanes import Lanes


class Sb3Face(VecEnv):
    """A lane for each agent of each world. An episode's last `info` holds its metrics, and what
    SB3's Monitor would add.
    """

    def __init__(self, simulator: Simulator, *, normalize: bool, render_mode: str | None) -> None:
        self._lanes = lanes = Lanes(simulator, normalize)
        self._worlds = np.arange(simulator.worlds)
        self._returns = np.zeros(lanes.count)
        self._lengths = np.zeros(lanes.count, np.int64)
        self._began = time.time()
        self.render_mode = render_mode
        self.fields = lanes.view.observation_codec.fields
        super().__init__(lanes.count, lanes.view.observation_space, lanes.view.action_space)

    def reset(self) -> Array:
        self._lanes.seed(self._worlds, self._seeds[0])
        options = self._options[:: self._lanes.agents]
        if not any(options):
            self._lanes.reset(self._worlds)
        else:
            for world in self._worlds:
                self._lanes.reset(self._worlds[world : world + 1], options[world])
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        return self._lanes.observation.copy()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        lanes = self._lanes
        lanes.step(self._actions)
        rewards, dones = lanes.reward.astype(np.float32), lanes.status != 0
        self._returns += lanes.reward
        self._lengths += 1
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(lanes.count)]
        if dones.any():
            details = lanes.details()
            for lane in np.flatnonzero(dones).tolist():
                infos[lane] = {name: each[lane] for name, each in details.items()} | self._end(lane)
            self._returns[dones], self._lengths[dones] = 0, 0
            lanes.reset(np.flatnonzero(lanes.state))
        return lanes.observation.copy(), rewards, dones, infos

    def action_masks(self) -> Array:
        return self._lanes.masks()

    def get_images(self) -> Sequence[Array | None]:
        return [self._lanes.render(world) for world in self._worlds.tolist()]

    def close(self) -> None:
        self._lanes.simulator.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"lanes have no {attr_name!r} to set; pass it to to_sb3 as an option")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"lanes have no method {method_name!r}")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _end(self, lane: int) -> dict[str, Any]:
        return {
            "terminal_observation": self._lanes.observation[lane].copy(),
            "TimeLimit.truncated": bool(self._lanes.status[lane] == TRUNCATED),
            "episode": {
                "r": float(self._returns[lane]),
                "l": int(self._lengths[lane]),
                "t": time.time() - self._began,
            },
        }
