"""Single-agent environments: Gymnasium's, old gym's, and plain classes that look like either."""

import inspect
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from simhitch.contract import (
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Array,
    Column,
    InputError,
    Real,
    SimulatorError,
    Spec,
)
from simhitch.core.loading import check_count, option_names
from simhitch.core.worlds import NOTHING, Record, Report, SingleAgentWorld
from simhitch.sources.spaces import Spaces, space_kind

_TIME_LIMIT_KEYS = ("TimeLimit.truncated", "timeout", "truncated")
_INSPECTED_STEPS = 2


class GymWorld(SingleAgentWorld):
    """`horizon` adds a time limit. `metrics` names entries of `info` to report. `start_fields`
    declares what `reset` takes, as keyword arguments or in its `options`.
    """

    def __init__(
        self,
        env: Any,
        *,
        horizon: int | None = None,
        metrics: Sequence[str] | str = (),
        start_fields: Mapping[str, Column] = NOTHING,
    ) -> None:
        self._env = env
        self._inner = getattr(env, "unwrapped", env)
        registered = getattr(env, "spec", None)
        name = getattr(registered, "id", None) or type(self._inner).__name__
        for attribute in ("observation_space", "action_space"):
            if getattr(env, attribute, None) is None:
                raise InputError(f"{name} has no {attribute}; set one in __init__")
        self._spaces = Spaces(env.observation_space, env.action_space)
        self._reset_names = option_names(self._inner.reset)
        self._masks = _find_method(env, "action_masks")
        self._horizon = None if horizon is None else check_count("horizon", horizon)
        self._metrics = [metrics] if isinstance(metrics, str) else list(metrics)
        self._uninspected = _INSPECTED_STEPS
        limits = self._horizon, getattr(registered, "max_episode_steps", None)
        self.spec = Spec.single(
            name,
            self._spaces.observation,
            self._spaces.action,
            start=dict(start_fields),
            metrics=dict.fromkeys(self._metrics, Real()),
            horizon=min(filter(None, limits), default=None),
            batch=32,
        )

    def reset(self, seed: int, start: Record) -> Report:
        result = self._env.reset(**self._seed(seed), **self._start_arguments(start))
        if not self._has_info(result):
            self.mended("reset() returns no info, as in old gym; it is adapted")
            result = result, {}
        observation, info = result
        self._steps = 0
        self._earlier = observation
        self._latest = dict.fromkeys(self._metrics, 0.0)
        return self._report(observation, 0.0, DECIDING, info)

    def step(self, action: Record) -> Report:
        result = self._env.step(self._spaces.write(action))
        if type(result) is not tuple or len(result) != 5:
            result = self._five_values(result)
        observation, reward, terminated, truncated, info = result
        self._steps += 1
        if terminated is False and truncated is False and self._steps != self._horizon:
            status = DECIDING
        else:
            status = self._status(terminated, truncated)
        if type(reward) is np.ndarray and reward.size == 1:
            self.mended("the reward is an array of one number, so that number is taken")
            reward = reward.item()
        report = self._report(observation, reward, status, info)
        if self._uninspected:
            self._uninspected -= 1
            for repair in self._spaces.repairs(self._earlier, observation):
                self.mended(repair)
            self._earlier = observation
        return report

    def render(self) -> Array | None:
        draws_images = getattr(self._env, "render_mode", None) == "rgb_array"
        return np.asarray(self._env.render()) if draws_images else None

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()

    def _report(self, observation: Any, reward: Any, status: int, info: Any) -> Report:
        spaces = self._spaces
        record = spaces.read(observation)
        if not isinstance(info, dict):
            info = {}
        if self._metrics:
            self._latest = {name: info.get(name, last) for name, last in self._latest.items()}
        mask = (
            spaces.split_mask(self._masks()) if self._masks else spaces.allowed(observation, info)
        )
        return Report(record, reward, status, mask, self._latest, self._steps)

    def _seed(self, seed: int) -> dict[str, int]:
        """Seeds the environment in its own way, which may be by an argument of `reset`."""
        if "seed" in self._reset_names:
            return {"seed": seed}
        if callable(getattr(self._inner, "seed", None)):
            self._inner.seed(seed)
        elif inspect.getfullargspec(self._inner.reset).varkw and hasattr(self._inner, "np_random"):
            return {"seed": seed}
        elif isinstance(getattr(self._inner, "np_random", None), np.random.Generator):
            self._inner.np_random = np.random.default_rng(seed)
        return {}

    def _start_arguments(self, start: Record) -> Record:
        if not start or all(name in self._reset_names for name in start):
            return start
        return {"options": dict(start)}

    def _has_info(self, result: Any) -> bool:
        """Whether `reset` gave (observation, info), and not an observation that is such a pair."""
        if not (isinstance(result, tuple) and len(result) == 2):
            return False
        space = self._env.observation_space
        if isinstance(space, gymnasium.spaces.Box) or space_kind(space) != "Tuple":
            return isinstance(result[1], dict | None)
        last = space.spaces[-1]
        is_own_dict = space_kind(last) == "Dict" and set(last.spaces) == set(result[1] or ())
        return isinstance(result[1], dict) and not is_own_dict

    def _five_values(self, result: Any) -> tuple[Any, ...]:
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise SimulatorError(f"step() returned {reprlib.repr(result)}, not four or five values")
        if len(result) == 5:
            return tuple(result)
        self.mended(
            "step() returns four values, as in old gym; `done` counts as a time limit where info"
            f" sets {' or '.join(map(repr, _TIME_LIMIT_KEYS))}, and otherwise as a true ending"
        )
        observation, reward, done, info = result
        timed_out = isinstance(info, dict) and any(map(info.get, _TIME_LIMIT_KEYS))
        if timed_out:
            return observation, reward, False, done, info
        return observation, reward, done, False, info

    def _status(self, terminated: Any, truncated: Any) -> int:
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            if np.size(flag) != 1 or flag not in (False, True):
                raise SimulatorError(f"is {reprlib.repr(flag)}, where a bool is due", field=name)
        if terminated:
            return TERMINATED
        return TRUNCATED if truncated or self._steps == self._horizon else DECIDING


def _find_method(env: Any, name: str) -> Any:
    """A method of the environment or of anything that it wraps, or None."""
    while not callable(getattr(type(env), name, None)):
        env = vars(env).get("env") if hasattr(env, "__dict__") else None
        if env is None:
            return None
    return getattr(env, name)
