"""An RLlib MultiAgentEnv."""

from functools import partial
from typing import Any

from simhitch.sources.registry import descends_from


def recognises(source: Any, options: Any) -> bool:
    return descends_from(source, "ray.MultiAgentEnv")


def load(env: Any, options: Any) -> Any:
    from simhitch.sources.rllib import RllibWorld

    return partial(RllibWorld, env)
