"""Reads a server's tensor specs as fields, and its replies as values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils

from simhitch.contract import (
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Choice,
    Column,
    InputError,
    Integer,
    Real,
    SimulatorError,
    unknown,
)
from simhitch.protocols.protobuf import MessageDecoder
from simhitch.protocols.rpc import protocol
from simhitch.protocols.rpc.tensors import ALLOWED, DISCOUNT, LARGEST, METRICS, REWARD, unpack
from simhitch.stepping.worlds import Record, TimeStep

MOST_NUMBERS = 100_000_000
# The protocol has no type for a choice. dm_env takes a single integer from 0 for one.
_MOST_FROM_ZERO, _MOST_OTHERWISE = 4096, 16


class Layout:
    """What each of a server's tensors is to us. Fields come in the order of their ids."""

    def __init__(
        self,
        specs: Any,
        reward: str | None,
        observed: Sequence[str] | None,
        decoder: MessageDecoder | None,
    ) -> None:
        self.specs = specs
        self._decoder = decoder
        offered = _by_name(specs.observations)
        self._tensors = {name: pair for name, pair in offered.items() if _is_numbers(pair[1])}
        self._actions = {
            n: pair for n, pair in _by_name(specs.actions).items() if _is_numbers(pair[1])
        }
        self.action = {name: _action(spec) for name, (_, spec) in self._actions.items()}
        messages = {
            name: pair
            for name, pair in offered.items()
            if decoder and pair[1].dtype == protocol.PROTO and not pair[1].shape
        }
        if reward is not None and reward not in self._tensors:
            raise unknown("reward tensor", reward, self._tensors)
        self.reward = reward or (REWARD if REWARD in self._tensors else None)
        self._masks = [name for name in self.action if ALLOWED + name in self._tensors]
        self.metrics = {
            name.removeprefix(METRICS): _number(spec)
            for name, (_, spec) in self._tensors.items()
            if name.startswith(METRICS) and not spec.shape
        }
        special = [ALLOWED + name for name in self._masks] + [METRICS + n for n in self.metrics]
        special += [self.reward] if self.reward else []
        special += [DISCOUNT] if DISCOUNT in self._tensors else []

        usable = [name for name in offered if name in self._tensors or name in messages]
        self.left_out = [name for name in offered if name not in usable and observed is None]
        self.left_out += [each.name for each in specs.actions.values() if not _is_numbers(each)]
        if observed is None:
            observed = [name for name in usable if name not in (*special, REWARD)]
        self.observation: dict[str, Column] = {}
        for name in observed:
            if name not in usable:
                raise unknown("numeric observation", name, usable)
            if decoder and name in messages:
                self.observation |= {f"{name}.{n}": field for n, field in decoder.fields.items()}
            else:
                self.observation[name] = _number(offered[name][1])
        self._observed = observed
        self._wanted = {name: offered[name] for name in (*observed, *special)}
        self.requested = [uid for uid, _ in self._wanted.values()]

    def write(self, action: Record) -> dict[int, Any]:
        return {
            uid: tensor_utils.pack_tensor(action[name], spec.dtype)
            for name, (uid, spec) in self._actions.items()
        }

    def read(self, tensors: Any, status: int, steps: int) -> TimeStep:
        values = {name: self._value(name, tensors) for name in self._wanted}
        observation: dict[str, Any] = {}
        for name in self._observed:
            if isinstance(values[name], dict):
                observation |= {f"{name}.{member}": each for member, each in values[name].items()}
            else:
                observation[name] = values[name]
        if status != DECIDING and DISCOUNT in values:
            status = TRUNCATED if np.any(values[DISCOUNT]) else TERMINATED
        # The first step of an episode has no reward, whatever its tensor still holds.
        reward = np.squeeze(values[self.reward]) if self.reward and steps else 0.0
        return TimeStep(
            observation,
            reward,
            status,
            {name: values[ALLOWED + name].ravel() for name in self._masks},
            {name: values[METRICS + name] for name in self.metrics},
            steps,
        )

    def _value(self, name: str, tensors: Any) -> Any:
        uid, spec = self._wanted[name]
        if uid not in tensors:
            raise SimulatorError("was requested, but the server did not send it", field=name)
        if self._decoder and spec.dtype == protocol.PROTO:
            sent = tensors[uid].protos.array
            if [each.TypeName() for each in sent] != [self._decoder.name]:
                kinds = ", ".join(each.TypeName() for each in sent) or "no message"
                raise SimulatorError(f"holds {kinds}, not one {self._decoder.name}", field=name)
            return self._decoder.decode_one(sent[0].value)
        try:
            return unpack(name, tensors[uid], tuple(spec.shape))
        except InputError as error:
            raise SimulatorError(str(error)) from None


def _by_name(specs: Any) -> Mapping[str, tuple[int, Any]]:
    return {specs[uid].name: (uid, specs[uid]) for uid in sorted(specs)}


def _is_numbers(spec: Any) -> bool:
    """Whether a tensor is a fixed amount of numbers."""
    return protocol.FLOAT <= spec.dtype <= protocol.BOOL and min(spec.shape, default=1) > 0


def _number(spec: Any) -> Column:
    shape = tuple(spec.shape)
    if np.prod(shape, dtype=float) > MOST_NUMBERS:
        raise InputError(f"{spec.name!r} has shape {shape}, past the limit of {MOST_NUMBERS:,}")
    if spec.dtype == protocol.BOOL:
        return Choice(2, shape=shape)
    try:
        bounds = tensor_spec_utils.bounds(spec)
    except (IndexError, ValueError) as error:
        raise InputError(f"the server's bounds for {spec.name!r} are wrong: {error}") from None
    if spec.dtype not in (protocol.FLOAT, protocol.DOUBLE):
        return Integer(bounds.min, bounds.max, shape=shape)
    low = np.where(bounds.min <= -LARGEST, -np.inf, bounds.min)
    return Real(low, np.where(bounds.max >= LARGEST, np.inf, bounds.max), shape=shape)


def _action(spec: Any) -> Column:
    field = _number(spec)
    if not isinstance(field, Integer):
        return field
    low, high = field.bounds
    most = _MOST_FROM_ZERO if not field.shape and low == 0 else _MOST_OTHERWISE
    return Choice(high - low + 1, first=low) if (high - low < most).all() else field
