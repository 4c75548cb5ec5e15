"""A Stable-Baselines3 VecEnv, or Gymnasium's SyncVectorEnv."""

from typing import Any

from simhitch.sources.opening import through
from simhitch.sources.registry import descends_from

ORDER = -1  # a wrapper of theirs searches at length for any attribute that it lacks
_MOST_ENVIRONMENTS = 32


def recognises(source: Any, options: Any) -> bool:
    return descends_from(source, "stable_baselines3.VecEnv", "gymnasium.SyncVectorEnv")


def load(vector: Any, options: Any) -> Any:
    from simhitch.sources.vec_env import view_of

    # Each world is a whole vector.
    is_here = hasattr(vector.unwrapped, "envs")
    return through(view_of(vector), max(_MOST_ENVIRONMENTS // vector.num_envs, 4) if is_here else 1)
