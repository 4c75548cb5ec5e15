"""The one place where a source becomes a simulator."""

import copy
import dataclasses
import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from simhitch.contract import InputError, SimhitchError, Simulator, unknown
from simhitch.execution.adapt import ADAPTER_OPTIONS, adapt
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import (
    check_count,
    check_options,
    describe,
    load_module,
    load_object,
    option_names,
    own_names,
    split_name,
    unescaped,
)
from simhitch.sims import BUILT_INS
from simhitch.sources.old_gym import gym_importable, restore_numpy_names
from simhitch.stepping.boundary import Checked, Wrapper
from simhitch.stepping.worlds import World, Worlds

MOST_WORLDS = 1_000_000


def make(
    source: Any,
    *,
    worlds: int = 1,
    workers: int = 0,
    timeout: float | None = None,
    faults: PathLike | None = None,
    **options: Any,
) -> Simulator:
    """A source as a `Simulator` of `worlds` worlds, with every value checked.

    With `workers` or a `timeout` in seconds, it runs in supervised processes: a crash or a hang
    then loses episodes instead of raising, and is saved in the folder `faults` to be replayed.
    Other keywords are the source's options.
    """
    worlds = check_count("worlds", worlds, most=MOST_WORLDS)
    if check_count("workers", workers, least=0) or timeout is not None:
        from simhitch.execution.workers import Pool

        pool = Pool(source, options, worlds=worlds, workers=workers, timeout=timeout, faults=faults)
        return Checked(pool)
    return Checked(open_source(source, worlds, options))


def make_batch(source: Any, most: int = MOST_WORLDS, **options: Any) -> Simulator:
    """Like `make`, with as many worlds as suit the source, up to `most`, unless `worlds` is set."""
    if options.get("worlds") is not None:
        return make(source, **options)
    options.pop("worlds", None)
    single = make(source, **options)
    worlds = min(most, max(single.spec.batch, options.get("workers", 0)))
    if worlds <= single.worlds:
        return single
    single.close()
    return make(source, worlds=worlds, **options)


def open_source(source: Any, worlds: int, options: Mapping[str, Any]) -> Simulator:
    """The simulator, not yet checked."""
    options = unescaped(options)
    if open_it := opener(source):
        check_options(open_it, options)
        return open_it(worlds=worlds, **options)
    target = locate(source)
    if isinstance(target, Simulator):
        return _Borrowed(target, worlds, options)
    if _makes_batches(target):
        check_options(target, options)
        simulator: Simulator = target(worlds=worlds, **options)
        return simulator

    make_raw, adapter_options = raw_factory(target, options)

    def make_world() -> World[Any, Any]:
        raw = make_raw()
        world = adapt(raw, adapter_options)
        if raw is target:
            world.borrowed = True
            if not can_copy(raw):
                world.spec = dataclasses.replace(world.spec, batch=1)
        return world

    return Worlds.of(make_world, worlds)


def is_python_source(source: Any) -> bool:
    """Whether the source is the user's own Python object, which `locate` finds."""
    return opener(source) is None


def locate(source: Any) -> Any:
    """The environment, class or factory that a Python source names."""
    if not isinstance(source, str | os.PathLike):
        return source
    name = os.fspath(source)
    place, attribute = split_name(name)
    with gym_importable():
        if not place or re.search(r"-v\d+$", attribute):
            if place:
                load_module(place)  # which registers its ids
            return _registered(attribute)
        if not attribute:
            name = _with_only_candidate(place)
        return load_object(name)


def raw_factory(
    target: Any, options: Mapping[str, Any]
) -> tuple[Callable[[], Any], dict[str, Any]]:
    """A maker of the user's own objects, before any adapter; and the options left for adapters."""
    restore_numpy_names()
    is_instance = not inspect.isclass(target) and (hasattr(target, "step") or not callable(target))
    own = [] if is_instance else option_names(target)
    if inspect.isclass(target) and hasattr(target, "horizon") and not hasattr(target, "step"):
        own.append("horizon")  # a Model has its own
    for_adapter = {k: v for k, v in options.items() if k in ADAPTER_OPTIONS and k not in own}
    for_target = {k: v for k, v in options.items() if k not in for_adapter}
    if is_instance:
        for name in for_target:
            raise InputError(f"{unknown('option', name, ADAPTER_OPTIONS)} (it is already built)")
        return _Copies(target), for_adapter
    if own == ["config"] or own == ["env_config"]:  # RLlib's convention
        return partial(_build, target, {own[0]: for_target.get(own[0], for_target)}), for_adapter
    check_options(target, for_target, ADAPTER_OPTIONS)
    return partial(_build, target, for_target), for_adapter


def opener(source: Any) -> Callable[..., Simulator] | None:
    """What opens a built-in, a task file, or a simulator outside Python."""
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fspath(source)
    suffix = Path(name).suffix.lower()
    if name in BUILT_INS:
        built_in: Callable[..., Simulator] = getattr(
            importlib.import_module(f"simhitch.sims.{name}"), BUILT_INS[name]
        )
        return built_in
    if name.startswith("dm_env_rpc://"):
        from simhitch.sources.rpc import open_rpc

        return partial(open_rpc, name)
    if suffix == ".toml":
        from simhitch.tasks import open_task

        return partial(open_task, Path(name))
    if suffix == ".fmu":
        from simhitch.sources.fmu import open_fmu

        return partial(open_fmu, Path(name))
    if (
        suffix in (".zip", ".jar")
        or name.startswith(("http://", "https://"))
        or os.path.isdir(name)
    ):
        from simhitch.sources.anylogic import open_anylogic

        return partial(open_anylogic, name)
    return None


def _makes_batches(target: Any) -> bool:
    return inspect.isclass(target) and issubclass(target, Simulator)


def _registered(name: str) -> Callable[..., Any]:
    """A factory for a Gymnasium id, with the options of the environment's own class."""
    if name not in gymnasium.registry:
        raise unknown("source", name, [*BUILT_INS, *gymnasium.registry])
    entry = gymnasium.spec(name).entry_point

    def make_env(**options: Any) -> Any:
        creator = (
            gymnasium.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry
        )
        own = {key: value for key, value in options.items() if key != "max_episode_steps"}
        check_options(creator or make_env, own, ADAPTER_OPTIONS)
        return gymnasium.make(name, disable_env_checker=True, **options)

    make_env.__name__ = name
    return make_env


def _with_only_candidate(file: str) -> str:
    """`file.py:name` if the file has a `make` function or just one simulator class."""
    module = load_module(file)
    names = own_names(module)
    classes = [
        name
        for name in names
        if any(hasattr(getattr(module, name), each) for each in ("step", "advance", "decide"))
    ]
    candidates = ["make"] if "make" in names else classes
    return f"{file}:{candidates[0]}" if len(candidates) == 1 else file


def _build(target: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    try:
        with gym_importable():
            built = target(**options)
    except SimhitchError:
        raise
    except Exception as error:
        name = getattr(target, "__name__", repr(target))
        raise InputError(f"cannot make {name}: {describe(error)}") from error
    restore_numpy_names()
    return built


def can_copy(instance: Any) -> bool:
    try:
        copy.deepcopy(instance)
    except Exception:
        return False
    return True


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
        super().__init__(inner)
        self.spec = dataclasses.replace(inner.spec, batch=inner.worlds)

    def close(self) -> None:
        pass
