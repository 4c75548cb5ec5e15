"""The one place where a source becomes a simulator."""

import copy
import dataclasses
import inspect
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from simhitch.contract import InputError, SimhitchError, Simulator, unknown
from simhitch.loading.user_code import check_options, describe, option_names
from simhitch.notes import notes_unfiltered
from simhitch.randomness.global_generators import seeded_by_place
from simhitch.sources import registry
from simhitch.sources.old_gym import gym_importable, restore_old_names
from simhitch.sources.source import Source
from simhitch.stepping.boundary import Wrapper, copying
from simhitch.stepping.worlds import World, Worlds

ADAPTER_OPTIONS = (
    *("agents", "credit", "descriptors", "horizon", "leaves", "lengths", "metrics", "names"),
    *("nearest", "nearest_by", "protobuf", "relative", "roles", "start_fields"),
)
"""Options that go to an adapter, unless the user's own class names them."""


def open_source(source: Source, worlds: int) -> Simulator:
    """The simulator, in this process and not yet checked."""
    target = registry.locate(source.origin, source.options)
    if isinstance(target, Simulator):
        return _Borrowed(target, worlds, source.options)
    if makes_batches(target):
        return _batch(target, worlds, source.options)
    make_env, adapter_options = env_factory(target, source.options)

    def make_world() -> Any:
        env = make_env()
        world = adapt(env, adapter_options, worlds)
        if env is target and isinstance(world, World):
            world.borrowed = True
            if not can_copy(env):
                world.spec = dataclasses.replace(world.spec, batch=1)
        return world

    with seeded_by_place(0):
        made = [make_world()]
    if isinstance(made[0], Simulator):
        return made[0]
    return Worlds.of(lambda: made.pop() if made else make_world(), worlds)


def makes_batches(maker: Any) -> bool:
    """Whether it makes a whole `Simulator`, and not one world."""
    made = maker.func if isinstance(maker, partial) else maker
    if inspect.isclass(made):
        return issubclass(made, Simulator)
    worlds = inspect.isfunction(made) and inspect.signature(maker).parameters.get("worlds")
    return bool(worlds and worlds.default is worlds.empty)


def is_built(target: Any) -> bool:
    """Whether it is an environment, and not what makes one."""
    is_known = not callable(target) or hasattr(target, "step") or registry.find_kind(target)
    return bool(is_known) and not inspect.isclass(target)


def env_factory(
    target: Any, options: Mapping[str, Any]
) -> tuple[Callable[[], Any], dict[str, Any]]:
    """A maker of the user's own objects, before any adapter; and the options left for adapters."""
    restore_old_names()
    if is_built(target):
        if others := [name for name in options if name not in ADAPTER_OPTIONS]:
            known = [*ADAPTER_OPTIONS, *option_names(registry.load(target, options))]
            for name in (each for each in others if each not in known):
                raise InputError(f"{unknown('option', name, known)} (it is already built)")
        return _Copies(target), dict(options)
    own = option_names(target)
    if inspect.isclass(target) and hasattr(target, "horizon") and not hasattr(target, "step"):
        own.append("horizon")  # a Model has its own
    for_adapter = {k: v for k, v in options.items() if k in ADAPTER_OPTIONS and k not in own}
    for_target = {k: v for k, v in options.items() if k not in for_adapter}
    if own == ["config"] or own == ["env_config"]:  # RLlib's convention
        return partial(_build, target, {own[0]: for_target.get(own[0], for_target)}), for_adapter
    check_options(target, for_target, ADAPTER_OPTIONS)
    return partial(_build, target, for_target), for_adapter


def adapt(env: Any, options: Mapping[str, Any], worlds: int = 1) -> World[Any, Any] | Simulator:
    """One of the user's own objects as a world or, if its kind makes batches, as `worlds`."""
    if isinstance(env, World):
        check_options(lambda: None, options)
        return env
    adapter = registry.load(env, options)
    if makes_batches(adapter):
        return _batch(adapter, worlds, options)
    check_options(adapter, options)
    return adapt(adapter(**options), {}, worlds)  # which may be another kind's environment


def through(view: Any, batch: int | None = None) -> Callable[..., World[Any, Any] | Simulator]:
    """For a kind's `load`: leaves a `View` of the environment to the kind that takes that."""

    def adapted(**options: Any) -> World[Any, Any] | Simulator:
        world = adapt(view, options)
        view.mended = lambda repair: world.mended(repair)  # type: ignore[union-attr]
        world.spec = dataclasses.replace(world.spec, batch=batch or world.spec.batch)
        return world

    return adapted


def can_copy(instance: Any) -> bool:
    try:
        copy.deepcopy(instance)
    except Exception:
        return False
    return True


def _batch(maker: Callable[..., Simulator], worlds: int, options: Mapping[str, Any]) -> Simulator:
    if "worlds" in options:
        raise InputError("worlds is not an option of the source; use --worlds, or worlds=N")
    check_options(maker, options)
    return maker(worlds=worlds, **_own_copy(dict(options)))


def _build(target: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    try:
        with gym_importable(), notes_unfiltered():
            built = target(**_own_copy(options))
    except SimhitchError:
        raise
    except Exception as error:
        name = getattr(target, "__name__", None) or repr(target)
        raise InputError(f"cannot make {name}: {describe(error)}") from error
    restore_old_names()
    return built


def _own_copy(value: Any) -> Any:
    """Data is copied, so that no world changes another's. Any other object is shared."""
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({name: _own_copy(each) for name, each in value.items()})
        return copied
    if type(value) in (list, tuple):
        return type(value)(map(_own_copy, value))
    is_array = type(value) is np.ndarray and value.flags.writeable
    return copy.copy(value) if is_array or isinstance(value, set | deque | bytearray) else value


class _Copies:
    """Gives the caller's own instance first, and then copies of it."""

    def __init__(self, instance: Any) -> None:
        self._instance = instance
        self._given = False

    def __call__(self) -> Any:
        if not self._given:
            self._given = True
            return self._instance
        try:
            return copy.deepcopy(self._instance)
        except Exception as error:
            raise InputError(
                f"{type(self._instance).__name__} cannot be copied for a second world ({error});"
                " pass its class, or a function that makes one"
            ) from error


class _Borrowed(Wrapper):
    """The caller's own simulator, which stays open."""

    def __init__(self, inner: Simulator, worlds: int, options: Mapping[str, Any]) -> None:
        if options or worlds > inner.worlds:
            raise InputError(
                f"this simulator is already built, with {inner.worlds} worlds; pass its source to"
                " set options or add worlds"
            )
        super().__init__(copying(inner))
        self.spec = dataclasses.replace(inner.spec, batch=inner.worlds)

    def close(self) -> None:
        pass
