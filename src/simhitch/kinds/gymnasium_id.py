"""An id of Gymnasium or of old gym."""

import os
import re
import sys
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from simhitch.contract import unknown
from simhitch.loading.user_code import (
    check_options,
    load_module,
    option_names,
    split_name,
    takes_option,
)
from simhitch.sources.old_gym import gym_importable, registries
from simhitch.sources.opening import ADAPTER_OPTIONS

NAMES = gymnasium.registry


def recognises(source: Any, options: Any) -> bool:
    """The id may follow the module that registers it, as in `package:Name-v0`."""
    if not isinstance(source, str):
        return False
    is_id = re.search(r":(?!//).*-v\d+$", source) and not os.path.exists(source)
    return bool(is_id) or any(source in registry for registry in registries())


def load(name: str, options: Any) -> Any:
    spec = _spec(name)

    def make_env(**options: Any) -> Any:
        own = {key: value for key, value in options.items() if key != "max_episode_steps"}
        check_options(_creator(spec) or make_env, own, ADAPTER_OPTIONS)
        make = (gymnasium if isinstance(spec, EnvSpec) else sys.modules["gym"]).make
        unchecked = {"disable_env_checker": True}  # which gym before 0.24 lacks
        return make(
            spec.id, **{k: v for k, v in unchecked.items() if k in option_names(make)}, **options
        )

    make_env.__name__ = spec.id
    return make_env


def has_option(name: str, option: str) -> bool:
    spec = _spec(name)
    with gym_importable():
        return option in spec.kwargs or takes_option(_creator(spec), option)


def _spec(name: str) -> Any:
    place, identifier = split_name(name)
    if place:
        with gym_importable():
            load_module(place)
    found = [registry[identifier] for registry in registries() if identifier in registry]
    if not found:
        raise unknown("source", identifier, [name for each in registries() for name in each])
    package = place.partition(".")[0]
    return next(
        (
            spec
            for spec in found
            if f"{spec.entry_point}".startswith((f"{package}.", f"{package}:"))
        ),
        found[0],
    )


def _creator(spec: Any) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry
