"""What every library in gym's tradition has in common, in its old and its new form."""

import inspect
import reprlib
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, SimulatorError
from simhitch.loading.user_code import option_names
from simhitch.stepping.worlds import Record

TIME_LIMIT_KEYS = ("TimeLimit.truncated", "timeout", "truncated")


class View:
    """Shows an environment of another API as one that an adapter takes."""

    mended: Callable[[str], None] = staticmethod(lambda repair: None)

    def __init__(self, inner: Any, like: Any = None) -> None:
        """It takes its name and its time limit from `like`, or else from `inner`."""
        self.inner = inner
        like = inner if like is None else like
        self.spec = getattr(like, "spec", None)
        self.metadata = {"name": name_of_env(like)}
        self.render_mode = getattr(like, "render_mode", None)

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()


def name_of_env(env: Any) -> str:
    if isinstance(env, View):
        return env.metadata["name"]
    name = getattr(getattr(env, "spec", None), "id", None)
    return name or type(getattr(env, "unwrapped", env)).__name__


class Resetter:
    """Calls an environment's `reset`, with the seed and the start given in its own way."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._inner = getattr(env, "unwrapped", env)
        self._names = option_names(self._inner.reset)
        # A wrapper in the old style cannot pass a seed on, whatever it wraps.
        wrappers = takewhile(lambda each: each is not self._inner, layers(env))
        self._seed_gets_through = all(map(_takes_seed, wrappers))

    def __call__(self, seed: int, start: Record) -> Any:
        if start and not all(name in self._names for name in start):
            start = {"options": dict(start)}
        return self._env.reset(**self._seed(seed), **start)

    def _seed(self, seed: int) -> dict[str, int]:
        if "seed" in self._names and self._seed_gets_through:
            return {"seed": seed}
        inner = self._inner
        if callable(getattr(inner, "seed", None)):
            inner.seed(seed)
        elif self._seed_gets_through and _takes_seed(inner) and hasattr(inner, "np_random"):
            return {"seed": seed}
        elif isinstance(getattr(inner, "np_random", None), np.random.Generator):
            inner.np_random = np.random.default_rng(seed)
        elif isinstance(getattr(inner, "np_random", None), np.random.RandomState):
            inner.np_random.seed(seed % 2**32)
        return {}


def layers(env: Any) -> Iterator[Any]:
    """The environment, and then each that it wraps."""
    while hasattr(env, "reset"):
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def find_method(env: Any, name: str) -> Any:
    """A method of the environment or of anything that it wraps, or None."""
    # Not by hasattr, on which wrappers forward or warn.
    owners = (each for each in layers(env) if callable(inspect.getattr_static(each, name, None)))
    return getattr(next(owners, None), name, None)


def _takes_seed(env: Any) -> bool:
    return "seed" in option_names(env.reset) or bool(inspect.getfullargspec(env.reset).varkw)


def timed_out(info: Any) -> bool:
    """Whether old gym's `done` stands for a time limit."""
    return isinstance(info, dict) and any(map(info.get, TIME_LIMIT_KEYS))


def status_of(terminated: Any, truncated: Any) -> int:
    if terminated is False and truncated is False:
        return DECIDING
    for name, flag in (("terminated", terminated), ("truncated", truncated)):
        if np.size(flag) != 1 or flag not in (False, True):
            raise SimulatorError(f"is {reprlib.repr(flag)}, where a bool is due", field=name)
    if terminated:
        return TERMINATED
    return TRUNCATED if truncated else DECIDING
