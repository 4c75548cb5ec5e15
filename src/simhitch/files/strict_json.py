"""Values as strict JSON holds them."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """NaN is None, an infinity is text, and a function or object goes by its name."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, int | float | None) else name_of(value)


def name_of(thing: Any) -> str:
    """What to call a source or a controller."""
    if isinstance(thing, str | os.PathLike):
        return os.fspath(thing)
    return str(getattr(thing, "__name__", type(getattr(thing, "unwrapped", thing)).__name__))
