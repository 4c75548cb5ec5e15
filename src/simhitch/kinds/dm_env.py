"""A dm_env environment."""

from typing import Any

from simhitch.sources.opening import through


def recognises(source: Any, options: Any) -> bool:
    is_alike = all(hasattr(source, name) for name in ("observation_spec", "action_spec", "step"))
    return is_alike and not hasattr(source, "observation_space")


def load(env: Any, options: Any) -> Any:
    from simhitch.sources.dm_env import DmEnvView

    return through(DmEnvView(env))
