"""A PettingZoo environment."""

from functools import partial
from typing import Any

from simhitch.sources.registry import descends_from

ORDER = 1  # RLlib's have possible_agents too


def recognises(source: Any, options: Any) -> bool:
    is_alike = options.get("agents") is None and hasattr(source, "possible_agents")
    return is_alike or descends_from(source, "pettingzoo.AECEnv", "pettingzoo.ParallelEnv")


def load(env: Any, options: Any) -> Any:
    from simhitch.sources.pettingzoo import AecWorld, ParallelWorld

    return partial(AecWorld if descends_from(env, "pettingzoo.AECEnv") else ParallelWorld, env)
