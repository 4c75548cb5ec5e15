"""One connection: its requests, its worlds, and its errors, which reach no other."""

import secrets
from contextlib import ExitStack, suppress
from typing import Any

from google.protobuf.message import DecodeError

from simhitch.contract import InputError, SimulatorError
from simhitch.loading.user_code import describe
from simhitch.protocols.rpc import frames, grpc, protocol
from simhitch.targets.rpc.batch import Batch
from simhitch.targets.rpc.host import Host
from simhitch.targets.rpc.plain import PlainWorld

MOST_PLAIN_WORLDS = 16
"""For one connection. Each is a whole simulator, and only one can be joined at a time."""


class Session:
    """A method for each request of the protocol, which fills in the reply."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._joined: PlainWorld | None = None
        self._batch: Batch | None = None

    def answer(self, message: bytes) -> bytes:
        response = protocol.EnvironmentResponse()
        try:
            kind, request = _read_request(message)
            reply = getattr(response, kind)
            reply.SetInParent()
            with self._host.turn():
                getattr(self, f"_{kind}")(request, reply)
        except (Exception, SystemExit) as error:
            _write_error(response.error, error)
        return bytes(response.SerializeToString())

    def close(self) -> None:
        with self._host.turn(), ExitStack() as closing:
            closing.callback(self._close_batch)
            closing.callback(self._leave_world)
            with self._host.registry:
                for world in self._owned():
                    world.owner = None
                    closing.callback(self._drop_if_unused, world)

    def _create_world(self, request: Any, reply: Any) -> None:
        with self._host.registry:
            if len(self._owned()) >= MOST_PLAIN_WORLDS:
                raise InputError(f"one connection may create {MOST_PLAIN_WORLDS} separate worlds")
            self._check_room(1 + (self._batch.worlds if self._batch else 0))
            # The name is all that a client needs to join or reset a world, so it is a secret.
            world = PlainWorld(secrets.token_hex(12), self._host.spec, self._host.make, self)
            world.configure(request.settings, lasting=True)
            self._host.worlds[world.name] = world
        reply.world_name = world.name

    def _join_world(self, request: Any, reply: Any) -> None:
        with self._host.registry:
            world = self._find(request.world_name)
            if self._joined or world.player:
                raise InputError("a connection joins one world, and a world has one player")
            world.configure(request.settings, lasting=True)
            self._joined, world.player = world, self
        reply.specs.CopyFrom(world.specs)

    def _step(self, request: Any, reply: Any) -> None:
        self._playing().step(request, reply)

    def _reset(self, request: Any, reply: Any) -> None:
        self._playing().configure(request.settings)
        reply.specs.CopyFrom(self._playing().specs)

    def _reset_world(self, request: Any, reply: Any) -> None:
        world = self._find(request.world_name)
        world.configure(request.settings, interrupt=world.player not in (self, None))

    def _leave_world(self, request: Any = None, reply: Any = None) -> None:
        world, self._joined = self._joined, None
        if world:
            world.player = None
            self._drop_if_unused(world)

    def _destroy_world(self, request: Any, reply: Any) -> None:
        with self._host.registry:
            world = self._find(request.world_name)
            if world.player:
                raise InputError("a world cannot be destroyed while it is joined")
            world.owner = None
        self._drop_if_unused(world)

    def _extension(self, request: Any, reply: Any) -> None:
        host, kind = self._host, request.type_url
        if kind == frames.DESCRIBE:
            reply.type_url = frames.DESCRIPTION
            reply.value = frames.write_json(spec=host.spec.to_json(), most_worlds=host.most_worlds)
        elif kind == frames.OPEN:
            worlds = Batch.size(request.value)
            with host.registry:
                self._check_room(worlds)
            self._close_batch()
            self._batch = Batch(host.make(worlds))
            reply.type_url = frames.OPENED
        elif kind not in (frames.RESET, frames.STEP):
            raise InputError(f"the extension {kind[:200]!r} is not one that this server has")
        elif self._batch is None:
            raise InputError(f"send {frames.OPEN} first")
        else:
            call = self._batch.step if kind == frames.STEP else self._batch.reset
            reply.type_url, reply.value = frames.FRAME, call(request.value)

    def _owned(self) -> list[PlainWorld]:
        return [world for world in self._host.worlds.values() if world.owner is self]

    def _check_room(self, worlds: int) -> None:
        wanted, most = worlds + len(self._owned()), self._host.most_worlds
        if wanted > most:
            raise InputError(f"{wanted:,} worlds are too many; one connection may have {most:,}")

    def _find(self, name: str) -> PlainWorld:
        if (world := self._host.worlds.get(name)) is None:
            raise InputError(f"there is no world {name[:200]!r}")
        return world

    def _playing(self) -> PlainWorld:
        if self._joined is None:
            raise InputError("join a world first")
        return self._joined

    def _drop_if_unused(self, world: PlainWorld) -> None:
        with self._host.registry:
            if world.owner or world.player or not self._host.worlds.pop(world.name, None):
                return
        world.close()

    def _close_batch(self) -> None:
        batch, self._batch = self._batch, None
        if batch:
            batch.close()


def _read_request(message: bytes) -> tuple[str, Any]:
    with suppress(DecodeError):
        request = protocol.EnvironmentRequest.FromString(message)
        if kind := request.WhichOneof("payload"):
            return kind, getattr(request, kind)
    raise InputError("the message is not a dm_env_rpc request")


def _write_error(status: Any, error: BaseException) -> None:
    if isinstance(error, InputError):
        code, text = grpc.StatusCode.INVALID_ARGUMENT, str(error)
    elif isinstance(error, SimulatorError):
        code, text = grpc.StatusCode.ABORTED, str(error)
        fault = frames.write_json(cause=error.cause, field=error.field, world=error.world)
        status.details.add(type_url=frames.FAULT, value=fault)
    else:
        code, text = grpc.StatusCode.INTERNAL, f"the simulator raised {describe(error)}"
    status.code, status.message = code.value[0], text
