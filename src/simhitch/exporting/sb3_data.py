"""The spaces and arrays in a Stable-Baselines3 checkpoint's JSON, read without running any code.

Their exact values are only in the pickles: the text beside a pickle is as NumPy was set to print
it. So each name in a pickle is replaced by a class that only keeps what it is given.
"""

import base64
import io
import pickle
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, InputError
from simhitch.controllers.trained_spaces import Space
from simhitch.targets.spaces import NORMALIZE


class _Inert(dict[Any, Any]):
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (_Inert,), {})


def read_space(entry: Mapping[str, Any]) -> Space:
    inert = _inert(entry)
    if not isinstance(getattr(inert, "state", None), dict):
        return _space(entry[":type:"], {name: _printed(each) for name, each in entry.items()})
    return _space(type(inert).__name__, inert.state)


def read_batch(entry: Mapping[str, Any] | None) -> Any:
    """An array, a dict of arrays, or None if there is none to be read."""
    inert = None if entry is None else _inert(entry)
    if inert:
        return {name: _array(each) for name, each in inert.items()}
    return None if inert is None else _array(inert)


def _inert(entry: Mapping[str, Any]) -> Any:
    try:
        return _InertUnpickler(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load()
    except Exception:  # a damaged pickle can raise anything
        return None


def _space(kind: str, state: Mapping[str, Any]) -> Space:
    if "spaces" in state and isinstance(state["spaces"], Mapping):
        parts = state["spaces"].items()
        return spaces.Dict(
            [(name, _space(type(each).__name__, each.state)) for name, each in parts]
        )
    if "low" in state:
        dtype, shape = _dtype(state["dtype"]), state.get("_shape", state.get("shape"))
        low, high = (_array(state[end]).astype(dtype).reshape(shape) for end in ("low", "high"))
        box = spaces.Box(low, high, dtype=dtype.type)
        setattr(box, NORMALIZE, state.get(NORMALIZE))
        return box
    if "nvec" in state:
        counts = _array(state["nvec"])
        return spaces.MultiDiscrete(counts, start=_array(state.get("start", counts * 0)))
    if "MultiBinary" in kind:
        return spaces.MultiBinary([int(_array(each)) for each in state["_shape"]])
    if "n" in state:
        return spaces.Discrete(int(_array(state["n"])), start=int(_array(state.get("start", 0))))
    raise InputError(f"its space of the kind {kind} cannot be read")


def _array(inert: Any) -> Array:
    """From any of the forms in which NumPy pickles numbers."""
    match type(inert).__name__:
        case "_frombuffer":
            data, dtype, shape, order, *_ = inert.arguments
        case "_reconstruct":
            _, shape, dtype, is_fortran, data = inert.state
            order = "F" if is_fortran else "C"
        case "scalar":
            (dtype, data), shape, order = inert.arguments, (), "C"
        case _:
            return np.asarray(inert)
    array: Array = np.frombuffer(data, _dtype(dtype)).reshape(shape, order=order)
    return array


def _dtype(inert: Any) -> np.dtype[Any]:
    return np.dtype(inert if isinstance(inert, str) else inert.state[1] + inert.arguments[0])


def _printed(value: Any) -> Any:
    """Numbers from their text, for a checkpoint whose pickles are damaged."""
    if not isinstance(value, str) or not re.match(r"[\[\d-]", value):
        return value
    words = re.findall(r"[^\s\[\]]+", value.replace("True", "1").replace("False", "0"))
    try:
        return np.array(words, float) if value.startswith("[") else int(value)
    except ValueError:
        return value
