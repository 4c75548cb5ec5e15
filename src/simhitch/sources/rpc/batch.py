"""A whole simulator behind the frames extension: all worlds and agents in one round trip."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import (
    Actions,
    Array,
    Frame,
    InputError,
    Simulator,
    SimulatorError,
    Spec,
    Values,
)
from simhitch.protocols.rpc import frames, grpc
from simhitch.sources.rpc.stream import Broken, Endpoint, Refused, Stream

# After any other failure the server may simply not know the extension.
_HOPELESS = (
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.UNAVAILABLE,
)


def open_batch(endpoint: Endpoint, worlds: int) -> Simulator | None:
    """None if the server does not have the extension."""
    stream = Stream(endpoint)
    try:
        description = _description(stream)
        if description is not None:
            return RemoteBatch(stream, description, worlds)
    except BaseException:
        stream.close()
        raise
    stream.close()
    return None


class RemoteBatch(Simulator):
    """If the connection drops, its episodes are gone, and the next reset makes another."""

    def __init__(self, stream: Stream, description: bytes, worlds: int) -> None:
        self.worlds = worlds
        self._stream = stream
        self._description = description
        self._place = stream.endpoint.place
        try:
            content = frames.read_json(description)
            self.spec, most = Spec.from_json(content["spec"]), int(content["most_worlds"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{self._place} sent a description that cannot be read: {error!r}"
            raise SimulatorError(cause) from None
        if worlds > most:
            raise InputError(f"{self._place} allows {most:,} worlds at once, not {worlds:,}")
        self._open()

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        if not self._stream.is_open:
            self._reconnect()
        return self._frame(frames.RESET, frames.write_reset(worlds, seeds, start), [worlds])

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        addressed = [each.world for each in actions.values()]
        return self._frame(frames.STEP, frames.write_step(actions), addressed)

    def close(self) -> None:
        self._stream.close()

    def _open(self) -> None:
        self._send(frames.OPEN, frames.write_json(worlds=self.worlds))

    def _reconnect(self) -> None:
        self._stream = Stream(self._stream.endpoint)
        try:
            if _description(self._stream) != self._description:
                raise SimulatorError(f"{self._place} now serves a different simulator")
            self._open()
        except BaseException:
            self._stream.close()
            raise

    def _send(self, kind: str, message: bytes) -> Any:
        return self._stream.send("extension", type_url=kind, value=message).value

    def _frame(self, kind: str, message: bytes, addressed: list[Array]) -> Frame:
        try:
            frame = frames.read_frame(self._send(kind, message), self.spec)
            self._check(frame, addressed)
        except InputError as error:
            raise SimulatorError(f"{self._place} sent a bad frame: {error}") from None
        return frame

    def _check(self, frame: Frame, addressed: list[Array]) -> None:
        touched = np.zeros(self.worlds, bool)
        for worlds in addressed:
            touched[worlds] = True
        if not np.array_equal(frame.worlds, touched.nonzero()[0]):
            raise InputError("'worlds' must list the worlds that were addressed")
        for role, rows in frame.rows.items():
            is_sorted = (rows.key[1:] > rows.key[:-1]).all()
            within = not len(rows) or 0 <= rows.world[0] <= rows.world[-1] < self.worlds
            if not (is_sorted and within and touched[rows.world].all()):
                raise InputError(f"the rows of {role!r} must be sorted, and of addressed worlds")


def _description(stream: Stream) -> bytes | None:
    try:
        reply = stream.send("extension", type_url=frames.DESCRIBE)
    except Refused:
        return None
    except Broken as error:
        if error.code in _HOPELESS:
            raise
        return None
    return reply.value if reply.type_url == frames.DESCRIPTION else None
