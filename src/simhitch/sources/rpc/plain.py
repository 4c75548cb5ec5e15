"""One world of any dm_env_rpc server, on a connection of its own."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from dm_env_rpc.v1 import tensor_utils

from simhitch.contract import (
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Column,
    InputError,
    SimulatorError,
    Spec,
)
from simhitch.protocols.rpc import protocol
from simhitch.protocols.rpc.tensors import SEED
from simhitch.sources.rpc.specs import Layout
from simhitch.sources.rpc.stream import Endpoint, Refused, Stream
from simhitch.stepping.worlds import NOTHING, Record, SingleAgentWorld, TimeStep

SEEDINGS = ("reset", "create", "none")
"""Where a server takes the setting `seed`: in Reset, in CreateWorld, or nowhere."""

_TRIALS = 4
_CLOSING_DEADLINE = 2.0  # seconds for a server to destroy its world
_STATUSES = {
    protocol.RUNNING: DECIDING,
    protocol.TERMINATED: TERMINATED,
    protocol.INTERRUPTED: TRUNCATED,
}


@dataclasses.dataclass(frozen=True)
class Remote:
    """What all the worlds of one source share."""

    endpoint: Endpoint
    settings: Record
    join_settings: Record
    start_fields: Mapping[str, Column]
    horizon: int | None
    layout: Callable[[Any], Layout]


class RemoteWorld(SingleAgentWorld):
    """If the connection drops, the episode is gone, and the next reset makes another."""

    waits = True

    def __init__(self, remote: Remote) -> None:
        self.seeding = "reset"
        self._remote = remote
        self._stream = Stream(remote.endpoint)
        self._name: str | None = None
        try:
            self.layout = layout = remote.layout(self._enter(NOTHING))
            self.spec = Spec.single(
                f"dm_env_rpc://{remote.endpoint.place}",
                layout.observation,
                layout.action,
                start=remote.start_fields,
                metrics=layout.metrics,
                horizon=remote.horizon,
                has_reward=layout.reward is not None,
            )
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int, start: Record) -> TimeStep:
        if not self._stream.is_open:
            self._stream, self._name = Stream(self._remote.endpoint), None
        if self._name is None or self.seeding == "create":
            self._leave()
            self._enter({SEED: seed} if self.seeding == "create" else NOTHING)
        settings = {SEED: seed, **start} if self.seeding == "reset" else start
        if self._stream.send("reset", settings=_packed(settings)).specs != self.layout.specs:
            raise SimulatorError("the server's specs are not what they were when it was joined")
        self._steps = 0
        return self._exchange({})

    def step(self, action: Record) -> TimeStep:
        self._steps += 1
        return self._exchange(self.layout.write(action))

    def close(self) -> None:
        self._stream.hurry(_CLOSING_DEADLINE)
        with suppress(SimulatorError):
            self._leave()
        self._stream.close()

    def find_seeding(self) -> str:
        """Tries each place for the seed. Many servers ignore a setting that they do not know."""
        for self.seeding in SEEDINGS[:-1]:
            with suppress(Refused):
                first, *others = (self.reset(1, NOTHING).observation for _ in range(_TRIALS))
                if all(
                    np.array_equal(first[name], each[name]) for each in others for name in first
                ):
                    return self.seeding
        return SEEDINGS[-1]

    def _enter(self, seeding: Record) -> Any:
        send, remote = self._stream.send, self._remote
        self._name = send(
            "create_world", settings=_packed({**remote.settings, **seeding})
        ).world_name
        return send(
            "join_world", world_name=self._name, settings=_packed(remote.join_settings)
        ).specs

    def _leave(self) -> None:
        name, self._name = self._name, None
        if name is not None:
            self._stream.send("leave_world")
            self._stream.send("destroy_world", world_name=name)

    def _exchange(self, actions: Mapping[int, Any]) -> TimeStep:
        reply = self._stream.send(
            "step", actions=actions, requested_observations=self.layout.requested
        )
        if reply.state not in _STATUSES:
            raise SimulatorError(f"the server's reply has the state {reply.state}, not 1, 2 or 3")
        step = self.layout.read(reply.observations, _STATUSES[reply.state], self._steps)
        is_cut = step.status == DECIDING and self._steps == self._remote.horizon
        return step._replace(status=TRUNCATED) if is_cut else step


def _packed(settings: Record, prefix: str = "") -> dict[str, Any]:
    """Settings as tensors. A nested dict's names are joined by dots, as dm_env_rpc joins them."""
    tensors: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            tensors |= _packed(value, f"{prefix}{name}.")
            continue
        try:
            tensors[f"{prefix}{name}"] = tensor_utils.pack_tensor(value)
        except (TypeError, ValueError):
            raise InputError(
                f"the setting {name!r} must be numbers or text, not {value!r}"
            ) from None
    return tensors
