"""A Gymnasium id."""

import os
import re
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from simhitch.contract import unknown
from simhitch.loading.user_code import check_options, load_module, split_name, takes_option
from simhitch.sources.old_gym import gym_importable
from simhitch.sources.opening import ADAPTER_OPTIONS

NAMES = gymnasium.registry


def recognises(source: Any, options: Any) -> bool:
    """The id may follow the module that registers it, as in `package:Name-v0`."""
    if not isinstance(source, str):
        return False
    is_id = re.search(r":(?!//).*-v\d+$", source) and not os.path.exists(source)
    return bool(is_id) or source in gymnasium.registry


def load(name: str, options: Any) -> Any:
    spec = _spec(name)

    def make_env(**options: Any) -> Any:
        own = {key: value for key, value in options.items() if key != "max_episode_steps"}
        check_options(_creator(spec) or make_env, own, ADAPTER_OPTIONS)
        return gymnasium.make(spec.id, disable_env_checker=True, **options)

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
    if identifier not in gymnasium.registry:
        raise unknown("source", identifier, gymnasium.registry)
    return gymnasium.spec(identifier)


def _creator(spec: Any) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry
