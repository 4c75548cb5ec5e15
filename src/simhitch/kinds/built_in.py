"""A built-in (reactor, flock, routing)."""

import importlib
from typing import Any

from simhitch.sims import BUILT_INS

OPAQUE = True
NAMES = BUILT_INS


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, str) and source in BUILT_INS


def load(name: str, options: Any) -> Any:
    return getattr(importlib.import_module(f"simhitch.sims.{name}"), BUILT_INS[name])
