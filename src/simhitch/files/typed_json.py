"""Python's plain values as JSON from which they come back the same, types included."""

import math
from pathlib import Path
from typing import Any

import numpy as np

_LARGEST_ARRAY = 100_000
_READERS: dict[str, Any] = {"tuple": tuple, "set": set, "dict": dict, "float": float, "path": Path}


def to_typed_json(value: Any) -> Any:
    """What JSON has no type for becomes `{type: content}`. Anything else raises `TypeError`."""
    kind = type(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return to_typed_json(value.item())
    if kind is float and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [to_typed_json(each) for each in value]
    if kind in (tuple, set):
        return {kind.__name__: to_typed_json(list(value))}
    if kind is dict:
        return {"dict": to_typed_json([list(pair) for pair in value.items()])}
    if isinstance(value, Path):
        return {"path": str(value)}
    if kind is np.ndarray and value.dtype.kind in "biufU" and 0 < value.size <= _LARGEST_ARRAY:
        return {"array": [to_typed_json(value.tolist()), value.dtype.str]}
    raise TypeError(f"JSON cannot hold a {kind.__name__}")


def from_typed_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return [from_typed_json(each) for each in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    content = from_typed_json(content)
    return np.array(*content) if kind == "array" else _READERS[kind](content)
