"""Lets code written for the `gym` package load today, with or without that package."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

# Aliases that NumPy has dropped, and that gym and the code written for it still use.
_DROPPED_FROM_NUMPY = {
    "bool8": np.bool_,
    "float_": np.float64,
    "float": float,
    "int": int,
    "Inf": np.inf,
    "infty": np.inf,
    "NINF": -np.inf,
    "NaN": np.nan,
    "product": np.prod,
}


class OldEnv(gymnasium.Env[Any, Any]):
    """Stands in for `gym.Env`, so that `check` can tell what a class was written for."""

    def seed(self, seed: int | None = None) -> list[int | None]:
        self.np_random, _ = _old_np_random(seed)
        return [seed]


class _OldGenerator(np.random.Generator):
    """What `gym.utils.seeding.np_random` gave: it has RandomState's names too."""

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None) -> Any:
        return self.integers(low, high, size)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)


def _old_np_random(seed: int | None = None) -> tuple[_OldGenerator, int | None]:
    return _OldGenerator(np.random.PCG64(seed)), seed


class _GymnasiumAsGym(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers `import gym.x` with the contents of `gymnasium.x`."""

    def __init__(self) -> None:
        self.loaded: list[str] = []

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package, dot, rest = fullname.partition(".")
        if package != "gym" or not _asked_by_user():
            return None
        if importlib.util.find_spec(f"gymnasium{dot}{rest}") is None:
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        self.loaded.append(module.__name__)
        original = importlib.import_module(module.__name__.replace("gym", "gymnasium", 1))
        vars(module).update({k: v for k, v in vars(original).items() if not k.startswith("__")})
        if module.__name__ in ("gym", "gym.core"):
            vars(module)["Env"] = OldEnv
        if module.__name__ == "gym":
            importlib.import_module("gym.utils.seeding")
            restore_old_names()
        elif module.__name__ == "gym.utils.seeding":
            vars(module)["np_random"] = _old_np_random


def _asked_by_user() -> bool:
    """False when a learning library only probes for gym, and would take the stand-in for it."""
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_globals["__name__"].partition(".")[0] not in ("stable_baselines3", "ray")


@contextmanager
def gym_importable() -> Iterator[None]:
    """While the user's file loads, Gymnasium stands in for `gym` if that is not installed."""
    stand_in = _GymnasiumAsGym()
    sys.meta_path.append(stand_in)  # last, so that an installed gym wins
    try:
        yield
    finally:
        sys.meta_path.remove(stand_in)
        for name in stand_in.loaded:
            sys.modules.pop(name, None)


def registries() -> list[dict[str, Any]]:
    """Gymnasium's ids, and old gym's if something has imported that."""
    old = getattr(sys.modules.get("gym.envs.registration"), "registry", gymnasium.registry)
    old = getattr(old, "env_specs", old)
    return [gymnasium.registry] if old is gymnasium.registry else [gymnasium.registry, old]


def restore_old_names() -> None:
    """Once gym is imported: what NumPy 2 and gym 0.26 dropped, which older code still calls."""
    if not (gym := sys.modules.get("gym")):
        return
    for name, value in _DROPPED_FROM_NUMPY.items():
        vars(np).setdefault(name, value)
    if hasattr(gym, "Env") and not hasattr(gym.Env, "seed"):
        gym.Env.seed = OldEnv.seed
        gym.Wrapper.seed = lambda self, seed=None: self.env.seed(seed)
        gym.utils.seeding.RandomNumberGenerator = _OldGenerator
