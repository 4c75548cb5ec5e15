"""Chooses the adapter for one of the user's own Python objects."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

from simhitch.contract import InputError
from simhitch.loading.user_code import check_options
from simhitch.modelling.model import Model, ModelWorld
from simhitch.sources.gym import GymWorld
from simhitch.stepping.worlds import World

ADAPTER_OPTIONS = (
    "agents",
    "credit",
    "descriptors",
    "horizon",
    "leaves",
    "lengths",
    "metrics",
    "names",
    "nearest",
    "nearest_by",
    "protobuf",
    "relative",
    "roles",
    "start_fields",
)
"""Options that go to an adapter, unless the user's own class names them."""


def adapt(raw: Any, options: Mapping[str, Any]) -> World[Any, Any]:
    options = dict(options)
    if "protobuf" in options:
        from simhitch.sources.protobuf import decoding

        how = [options.pop(name, None) for name in ("protobuf", "descriptors", "lengths")]
        raw = decoding(raw, *how)
    adapter = adapter_for(raw, options.get("agents"))
    check_options(adapter, options)
    return adapter(raw, **options)


def adapter_for(raw: Any, agents: Any) -> Callable[..., World[Any, Any]]:
    lineage = {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(raw).__mro__}
    if isinstance(raw, World):
        return lambda world: world
    if isinstance(raw, Model):
        return lambda model: ModelWorld(model)
    if "simhitch.EventModel" in lineage:
        from simhitch.modelling.events import EventWorld

        return EventWorld
    if "ray.MultiAgentEnv" in lineage:
        from simhitch.sources.rllib import RllibWorld

        return RllibWorld
    if "pettingzoo.AECEnv" in lineage:
        from simhitch.sources.pettingzoo import AecWorld

        return AecWorld
    if "pettingzoo.ParallelEnv" in lineage or (agents is None and hasattr(raw, "possible_agents")):
        from simhitch.sources.pettingzoo import ParallelWorld

        return ParallelWorld
    if hasattr(raw, "num_envs"):
        raise InputError("this is a vector environment; pass one environment, and set worlds=N")
    if not (hasattr(raw, "reset") and hasattr(raw, "step")):
        raise InputError(f"{reprlib.repr(raw)} is not a simulator: it has no reset() and step()")
    if agents == "rows":
        from simhitch.sources.joint import JointWorld

        return JointWorld
    if str(agents).startswith("info:"):
        from simhitch.sources.turns import TurnsWorld

        return TurnsWorld
    if agents is not None:
        raise InputError(f"agents must be 'rows' or 'info:KEY' for this source, not {agents!r}")
    return GymWorld
