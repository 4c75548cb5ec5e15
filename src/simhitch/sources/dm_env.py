"""A `dm_env.Environment`, with Gymnasium's methods."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import SimulatorError
from simhitch.sources.conventions import View

_LAST = 2
_MOST_CHOICES = 4096
_DEPTH = 4  # enough for a task within an environment within two wrappers


class DmEnvView(View):
    """A last step is a true ending if its discount is 0, and else a time limit."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._action_spec = env.action_spec()
        self.observation_space = _space(env.observation_spec(), is_action=False)
        self.action_space = _space(self._action_spec, is_action=True)

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        """dm_env takes no seed here, so the environment's own generators are seeded."""
        for place, generator in enumerate(_generators(self.inner, _DEPTH)):
            _reseed(generator, np.random.SeedSequence([seed, place]))
        return _checked(self.inner.reset()).observation, {}

    def step(self, action: Any) -> tuple[Any, ...]:
        step = _checked(self.inner.step(_like(self._action_spec, action)))
        is_last, goes_on = bool(step.step_type == _LAST), bool(np.any(step.discount))
        reward = 0.0 if step.reward is None else step.reward
        return step.observation, reward, is_last and not goes_on, is_last and goes_on, {}


def _checked(step: Any) -> Any:
    if not hasattr(step, "step_type"):
        raise SimulatorError(f"it returned a {type(step).__name__}, where a TimeStep is due")
    return step


def _space(spec: Any, is_action: bool) -> Any:
    if isinstance(spec, Mapping):
        return spaces.Dict([(key, _space(each, is_action)) for key, each in spec.items()])
    if isinstance(spec, tuple | list):
        return spaces.Tuple([_space(each, is_action) for each in spec])
    kind = np.dtype(spec.dtype).kind
    if kind == "b":
        return spaces.MultiBinary(spec.shape) if spec.shape else spaces.Discrete(2)
    if kind not in "fiu":
        return spaces.Text(1)  # which is refused by name
    widest = (
        (-np.inf, np.inf) if kind == "f" else (np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
    )
    low, high = (
        np.broadcast_to(getattr(spec, name, absent), spec.shape).astype(spec.dtype)
        for name, absent in zip(("minimum", "maximum"), widest, strict=True)
    )
    is_few = kind != "f" and not spec.shape and int(high) - int(low) < _MOST_CHOICES
    if hasattr(spec, "num_values") or (is_action and is_few):
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low))
    return spaces.Box(low, high, spec.shape, spec.dtype)


def _like(spec: Any, value: Any) -> Any:
    """The value in the spec's own containers and types."""
    if isinstance(spec, Mapping):
        return {key: _like(each, value[key]) for key, each in spec.items()}
    if isinstance(spec, tuple | list):
        return getattr(spec, "_make", type(spec))(map(_like, spec, value))
    return np.asarray(value, spec.dtype)[()]


def _generators(holder: Any, depth: int) -> Iterator[Any]:
    for value in getattr(holder, "__dict__", {}).values():
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            yield value
        elif depth and not callable(value) and not isinstance(value, type(random)):
            yield from _generators(value, depth - 1)


def _reseed(generator: Any, seeds: np.random.SeedSequence) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seeds).state
    else:
        generator.seed(int(seeds.generate_state(1)[0]))
