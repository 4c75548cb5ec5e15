"""An environment with reset() and step(), as in Gymnasium or old gym."""

from functools import partial
from typing import Any

from simhitch.contract import InputError
from simhitch.sources.opening import through

ORDER = 2  # most other environments have those methods too


def recognises(source: Any, options: Any) -> bool:
    return hasattr(source, "reset") and hasattr(source, "step")


def load(env: Any, options: Any) -> Any:
    from simhitch.sources.gym import GymWorld
    from simhitch.sources.joint import JointWorld
    from simhitch.sources.tuple_agents import TupleAgents, has_tuple_agents
    from simhitch.sources.turns import TurnsWorld

    if hasattr(env, "num_envs"):
        raise InputError("this is a vector environment; pass one environment, and set worlds=N")
    agents = options.get("agents")
    if agents == "tuple" or (agents is None and has_tuple_agents(env)):
        adapted = through(TupleAgents(env))
        limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        return lambda agents=None, **rest: adapted(**{"horizon": limit} | rest)
    if agents is None:
        return partial(GymWorld, env)
    if agents != "rows" and not str(agents).startswith("info:"):
        raise InputError(f"agents must be 'rows', 'tuple' or 'info:KEY' here, not {agents!r}")
    return partial(JointWorld if agents == "rows" else TurnsWorld, env)
