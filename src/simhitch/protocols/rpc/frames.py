"""The frames extension: a whole `Simulator` over dm_env_rpc's `extension` message.

A message's type URL names its kind, and its value is JSON or a safetensors buffer.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from simhitch.contract import Actions, Array, Frame, InputError, Rows, Spec, Values, unknown

_PREFIX = "simhitch/frames.v1."
DESCRIBE = _PREFIX + "Describe"
DESCRIPTION = _PREFIX + "Description"
OPEN = _PREFIX + "Open"
OPENED = _PREFIX + "Opened"
RESET = _PREFIX + "Reset"
STEP = _PREFIX + "Step"
FRAME = _PREFIX + "Frame"
FAULT = _PREFIX + "Fault"


def write_json(**content: Any) -> bytes:
    return json.dumps(content).encode()


def read_json(data: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(data))
    except (TypeError, ValueError, RecursionError):
        raise InputError("the message is not a JSON object") from None


def write_reset(worlds: Array, seeds: Array, start: Values | None) -> bytes:
    return _write({"worlds": worlds, "seeds": seeds, **_prefixed("start/", start or {})})


def read_reset(data: bytes) -> tuple[Array, Array, Values]:
    arrays = _Arrays(data)
    worlds = arrays.integers("worlds")
    parts = worlds, arrays.integers("seeds", len(worlds)), arrays.group("start/")
    arrays.refuse_rest()
    return parts


def write_step(actions: Mapping[str, Actions]) -> bytes:
    arrays: dict[str, Array] = {}
    for role, each in actions.items():
        arrays |= {f"{role}/world": each.world, f"{role}/agent": each.agent}
        arrays |= _prefixed(f"{role}/action/", each.values)
    return _write(arrays)


def read_step(data: bytes, spec: Spec) -> dict[str, Actions]:
    arrays, actions = _Arrays(data), {}
    for role in arrays.roles(spec):
        world = arrays.integers(f"{role}/world")
        agent = arrays.integers(f"{role}/agent", len(world))
        actions[role] = Actions(world, agent, arrays.group(f"{role}/action/"))
    arrays.refuse_rest()
    return actions


def write_frame(frame: Frame) -> bytes:
    arrays = {"worlds": frame.worlds, "state": frame.state, "time": frame.time}
    arrays |= _prefixed("metrics/", frame.metrics)
    for role, rows in frame.rows.items():
        for name in ("world", "agent", "status", "reward"):
            arrays[f"{role}/{name}"] = getattr(rows, name)
        for group in ("observation", "allowed", "hints"):
            arrays |= _prefixed(f"{role}/{group}/", getattr(rows, group))
    return _write(arrays)


def read_frame(data: bytes, spec: Spec) -> Frame:
    """Sound in its structure. Its values are for `Checked` to judge."""
    arrays, rows = _Arrays(data), {}
    for role in arrays.roles(spec):
        world = arrays.integers(f"{role}/world")
        rows[role] = Rows(
            world,
            arrays.integers(f"{role}/agent", len(world)),
            arrays.codes(f"{role}/status", len(world)),
            arrays.flat(f"{role}/reward", len(world)),
            *(arrays.group(f"{role}/{group}/") for group in ("observation", "allowed", "hints")),
        )
    worlds = arrays.integers("worlds")
    state, time = arrays.codes("state", len(worlds)), arrays.flat("time", len(worlds))
    frame = Frame(rows, worlds, state, time, arrays.group("metrics/"))
    arrays.refuse_rest()
    return frame


def _prefixed(prefix: str, values: Values) -> dict[str, Array]:
    return {prefix + name: column for name, column in values.items()}


def _write(arrays: Values) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


class _Arrays:
    """The arrays of a message from the other side. Each can be taken once."""

    def __init__(self, data: bytes) -> None:
        try:
            self._left = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"the message is not safetensors of NumPy's types: {error}") from None

    def roles(self, spec: Spec) -> list[str]:
        return [role for role in spec.roles if f"{role}/world" in self._left]

    def flat(self, name: str, length: int | None = None) -> Array:
        if name not in self._left:
            raise unknown("array", name, self._left)
        array = self._left.pop(name)
        if array.ndim != 1 or length not in (None, len(array)):
            due = "one dimension" if length is None else f"shape ({length},)"
            raise InputError(f"{name!r} has shape {array.shape}, but must have {due}")
        return array

    def integers(self, name: str, length: int | None = None) -> Array:
        array = self.flat(name, length)
        if not np.can_cast(array.dtype, np.int64):
            raise InputError(f"{name!r} must hold signed integers, not {array.dtype}")
        return array.astype(np.int64, copy=False)

    def codes(self, name: str, length: int) -> Array:
        array = self.integers(name, length)
        if length and not 0 <= array.min() <= array.max() <= 2:
            raise InputError(f"{name!r} must hold 0, 1 or 2")
        return array.astype(np.int8)

    def group(self, prefix: str) -> dict[str, Array]:
        names = [name for name in self._left if name.startswith(prefix)]
        return {name.removeprefix(prefix): self._left.pop(name) for name in names}

    def refuse_rest(self) -> None:
        for name in self._left:
            raise InputError(f"the message has an array {name!r}, which means nothing here")
