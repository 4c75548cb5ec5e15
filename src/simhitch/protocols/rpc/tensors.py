"""The plain protocol's tensors, and the names that carry what it has no place for."""

import math
from typing import Any

import numpy as np
from dm_env_rpc.v1 import tensor_utils

from simhitch.contract import Array, InputError

SEED = "seed"
REWARD = "reward"
DISCOUNT = "discount"
START = "start."
METRICS = "metrics."
ALLOWED = "allowed."

LARGEST = float(np.finfo(np.float32).max)


def unpack(name: str, tensor: Any, shape: tuple[int, ...]) -> Array:
    """A tensor's numbers, which must fill `shape`.

    The sender's own shape is only compared: one element can claim to fill any amount of memory.
    """
    if tensor.WhichOneof("payload") in (None, "strings", "protos"):
        raise InputError(f"{name!r} holds no numbers")
    flat: Array = tensor_utils.unpack_proto(tensor)
    given = tuple(tensor.shape)
    variable = sum(length < 0 for length in given)
    fits = len(given) == len(shape) and all(
        length < 0 or length == due for length, due in zip(given, shape, strict=True)
    )
    if not fits or variable > 1:
        raise InputError(f"{name!r} has shape {given}, but is declared as {shape}")
    if flat.size == math.prod(shape):
        return flat.reshape(shape)
    if flat.size == 1 and not variable:
        return np.full(shape, flat[0])
    raise InputError(f"{name!r} has {flat.size} numbers, but is declared with shape {shape}")
