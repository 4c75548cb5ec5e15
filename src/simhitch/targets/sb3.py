"""A simulator as a Stable-Baselines3 vector environment."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from simhitch.contract import TRUNCATED, Array, Simulator
from simhitch.targets.sub_envs import SubEnvs


class Sb3Face(VecEnv):
    """A sub-environment for each agent of each world. `info` holds the metrics and any
    "action_mask", and at an episode's end what SB3's Monitor would add.
    """

    def __init__(self, simulator: Simulator, *, normalize: bool, render_mode: str | None) -> None:
        self._envs = envs = SubEnvs(simulator, normalize)
        self._worlds = np.arange(simulator.worlds)
        self._returns = np.zeros(envs.count)
        self._lengths = np.zeros(envs.count, np.int64)
        self._began = time.time()
        self.render_mode = render_mode
        self.fields = envs.view.observation_codec.fields
        super().__init__(envs.count, envs.view.observation_space, envs.view.action_space)

    def reset(self) -> Array:
        self._envs.seed(self._worlds, self._seeds[0])
        options = self._options[:: self._envs.agents]
        if not any(options):
            self._envs.reset(self._worlds)
        else:
            for world in self._worlds:
                self._envs.reset(self._worlds[world : world + 1], options[world])
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        self.reset_infos = self._infos({})
        return self._envs.observation.copy()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        envs = self._envs
        envs.step(self._actions)
        rewards, dones = envs.reward.astype(np.float32), envs.status != 0
        self._returns += envs.reward
        self._lengths += 1
        infos = self._infos({"TimeLimit.truncated": (envs.status == TRUNCATED).tolist()})
        if ended := np.flatnonzero(dones).tolist():
            for env in ended:
                infos[env] |= self._end(env)
            self._returns[dones], self._lengths[dones] = 0, 0
            envs.reset(np.flatnonzero(envs.state))
            details = envs.details()
            for env in ended:
                self.reset_infos[env] = {name: each[env] for name, each in details.items()}
        return envs.observation.copy(), rewards, dones, infos

    def action_masks(self) -> Array:
        return self._envs.masks()

    def get_images(self) -> Sequence[Array | None]:
        return [self._envs.render(world) for world in self._worlds.tolist()]

    def close(self) -> None:
        self._envs.simulator.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"there is no {attr_name!r} to set; pass it to to_sb3 as an option")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"sub-environments have no method {method_name!r}")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _infos(self, more: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
        infos: list[dict[str, Any]] = [{} for _ in range(self._envs.count)]
        for name, column in {**self._envs.details(), **more}.items():
            for info, value in zip(infos, column, strict=True):
                info[name] = value
        return infos

    def _end(self, env: int) -> dict[str, Any]:
        return {
            "terminal_observation": self._envs.observation[env].copy(),
            "episode": {
                "r": float(self._returns[env]),
                "l": int(self._lengths[env]),
                "t": time.time() - self._began,
            },
        }
