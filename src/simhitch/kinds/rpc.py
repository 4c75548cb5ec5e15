"""A server at dm_env_rpc://host:port."""

from functools import partial
from typing import Any

OPAQUE = True


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, str) and source.startswith("dm_env_rpc://")


def load(name: str, options: Any) -> Any:
    from simhitch.sources.rpc import open_rpc

    return partial(open_rpc, name)
