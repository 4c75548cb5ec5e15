"""A vector environment as one environment. Each episode's seed picks the part that plays it."""

import copy
from typing import Any

import numpy as np

from simhitch.contract.errors import say_mended
from simhitch.sources.conventions import Resetter, View, find_method
from simhitch.sources.registry import descends_from
from simhitch.stepping.worlds import NOTHING

_NORMALIZE = "stable_baselines3.VecNormalize"
_ONLY_WATCH = ("stable_baselines3.VecMonitor", "stable_baselines3.VecCheckNan")


def view_of(vector: Any) -> View:
    bare = _without_normalizing(vector)
    has_parts = descends_from(bare, "stable_baselines3.DummyVecEnv", "gymnasium.SyncVectorEnv")
    return (_Parts if has_parts else _Lockstep)(bare)


class _Parts(View):
    """Steps one of the environments that the vector holds."""

    def __init__(self, vector: Any) -> None:
        super().__init__(vector, like=vector.envs[0])
        self._playing = vector.envs[0]
        self.observation_space = self._playing.observation_space
        self.action_space = self._playing.action_space
        if find_method(self._playing, "action_masks"):
            self.action_masks = lambda: find_method(self._playing, "action_masks")()

    def reset(self, seed: int, options: Any = NOTHING) -> Any:
        self._playing = self.inner.envs[seed % len(self.inner.envs)]
        return Resetter(self._playing)(seed, options)

    def step(self, action: Any) -> Any:
        return self._playing.step(action)

    def render(self) -> Any:
        return self._playing.render()


class _Lockstep(View):
    """A `VecEnv` steps only as a whole, so the other parts get the same action, or a legal one."""

    def __init__(self, vector: Any) -> None:
        super().__init__(vector)
        self.observation_space = vector.observation_space
        self.action_space = vector.action_space
        self._playing = 0
        if vector.has_attr("action_masks"):
            self.action_masks = lambda: vector.env_method("action_masks")[self._playing]

    def reset(self, seed: int, options: Any = NOTHING) -> tuple[Any, dict[str, Any]]:
        self._playing = seed % self.inner.num_envs
        self.inner.seed(seed)
        self.inner.set_options(dict(options))
        return _part(self.inner.reset(), self._playing), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        actions = np.array([action] * self.inner.num_envs)
        if hasattr(self, "action_masks") and actions.ndim == 1:
            actions = np.argmax(self.inner.env_method("action_masks"), axis=1)
            actions[self._playing] = action
        observation, reward, done, info = (
            _part(each, self._playing) for each in self.inner.step(actions)
        )
        if not done:
            return observation, reward, False, False, info
        is_cut = bool(info.get("TimeLimit.truncated"))
        return info.get("terminal_observation", observation), reward, not is_cut, is_cut, info

    def render(self) -> Any:
        return self.inner.get_images()[self._playing]


def _part(batch: Any, index: int) -> Any:
    """A copy, since some wrappers reuse their buffer."""
    if isinstance(batch, dict):
        return {key: _part(each, index) for key, each in batch.items()}
    if isinstance(batch, tuple) and isinstance(batch[0], np.ndarray):
        return tuple(_part(each, index) for each in batch)
    return copy.copy(batch[index])


def _without_normalizing(vector: Any) -> Any:
    """Its running statistics would change rewards and keep episodes from repeating."""
    if not descends_from(vector, "stable_baselines3.VecEnvWrapper"):
        return vector
    inner = _without_normalizing(vector.venv)
    if descends_from(vector, _NORMALIZE):
        say_mended("VecNormalize is left out, so observations and rewards are the plant's own")
    if descends_from(vector, _NORMALIZE, *_ONLY_WATCH):
        return inner
    wrapper = object.__new__(type(vector))  # so that the caller's own stays as it is
    vars(wrapper).update(vars(vector), venv=inner)
    return wrapper
