"""Environments whose observation is a serialised protobuf message."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import Choice, Column, InputError, Real
from simhitch.contract.errors import say_mended
from simhitch.encoding.codec import ActionCodec
from simhitch.files.atomic import PathLike
from simhitch.protocols.protobuf import MessageDecoder, message_class
from simhitch.sources.conventions import View
from simhitch.sources.spaces import MASK, Spaces


def decoding(
    env: Any,
    protobuf: Any,
    descriptors: PathLike | None = None,
    lengths: Mapping[str, int] | None = None,
) -> Any:
    """The same environment, observing a Dict of the message's fields."""
    action_space = getattr(env, "action_space", None)
    if action_space is None or callable(action_space):
        raise InputError("protobuf= needs a single-agent environment, with an action_space")
    message = message_class(protobuf, descriptors)
    decoder = MessageDecoder(message, lengths)
    alternatives = sum(ActionCodec(Spaces(spaces.Discrete(1), action_space).action).counts)
    if alternatives and MASK in decoder.counts:
        decoder = MessageDecoder(message, {**(lengths or {}), MASK: alternatives})
    if decoder.left_out:
        note = f"left out, as not a fixed amount of numbers: {', '.join(decoder.left_out)}"
        say_mended(f"{decoder.name}: {note}")
    return _Decoding(env, decoder)


class _Decoding(View):
    """Not a `gymnasium.Wrapper`, so that old gym's environments and plain classes fit in it."""

    def __init__(self, env: Any, decoder: MessageDecoder) -> None:
        super().__init__(env)
        self.env = env  # so that it is searched as a wrapper is
        self.unwrapped = getattr(env, "unwrapped", env)
        self.action_space = env.action_space
        self.observation_space = spaces.Dict(
            [(name, _space(field)) for name, field in decoder.fields.items()]
        )
        self._decode = decoder.decode_one

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        return self._decoded(result) if isinstance(result, tuple) else self._decode(result)

    def step(self, action: Any) -> Any:
        return self._decoded(self.env.step(action))

    def _decoded(self, result: Any) -> tuple[Any, ...]:
        observation, *rest = result
        return self._decode(observation), *rest


def _space(field: Column) -> spaces.Space[Any]:
    if isinstance(field, Choice):
        counts = field.counts.reshape(field.shape)
        space: Any = spaces.MultiDiscrete(counts) if field.shape else spaces.Discrete(int(counts))
        space.names = field.names
        return space  # type: ignore[no-any-return]
    if isinstance(field, Real):
        return spaces.Box(-np.inf, np.inf, field.shape, np.float64)
    low, high = (np.clip(end, -(2**62), 2**62).astype(np.int64) for end in (field.low, field.high))
    return spaces.Box(low.item(), high.item(), field.shape, np.int64)
