"""One dm_env_rpc connection, on which every wait has a deadline."""

import os
import queue
import threading
import time
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from simhitch.contract import InputError, SimulatorError
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import check_seconds
from simhitch.protocols.rpc import frames, grpc, protocol, service
from simhitch.protocols.rpc.access import (
    AUTHORIZATION,
    host_and_port,
    is_loopback,
    read_bearer,
    read_pem,
)

MOST_BYTES = 1 << 30
_START_UP = 5.0  # seconds allowed for a server that is still starting
_HINTS = {
    grpc.StatusCode.UNAVAILABLE: "; is the server running, and do both sides agree on TLS?",
    grpc.StatusCode.UNAUTHENTICATED: "; set token_file to a file that holds the server's token",
}


class Refused(SimulatorError):
    """The server answered a request with an error. The connection is still sound."""


class Broken(SimulatorError):
    """The connection has ended, with this gRPC status."""

    code: Any = None


@dataclass(frozen=True)
class Endpoint:
    """Where a server is, and how to be let in."""

    place: str
    deadline: float
    credentials: Any
    metadata: tuple[tuple[str, str], ...]

    @classmethod
    def of(
        cls, address: str, deadline: float, tls: bool | PathLike, token_file: PathLike | None
    ) -> Self:
        host, port = _split(address)
        if token_file is not None and not tls and not is_loopback(host):
            raise InputError(f"the token would go to {host} unencrypted; set tls=true, or tls=FILE")
        roots = read_pem("certificate", tls) if isinstance(tls, str | os.PathLike) else None
        return cls(
            host_and_port(host, port),
            min(check_seconds("deadline", deadline), threading.TIMEOUT_MAX),
            grpc.ssl_channel_credentials(roots) if tls else None,
            () if token_file is None else ((AUTHORIZATION, read_bearer(token_file)),),
        )

    def channel(self) -> Any:
        options = [
            ("grpc.max_receive_message_length", MOST_BYTES),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),  # so that no earlier failure delays this one
        ]
        if self.credentials is None:
            return grpc.insecure_channel(f"dns:///{self.place}", options)
        return grpc.secure_channel(f"dns:///{self.place}", self.credentials, options)


class Stream:
    """Connects at its first request. Once it has broken, it stays so."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._channel: Any = None
        self._closed = threading.Event()
        self._due: float | None = None
        self._late = False

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def send(self, kind: str, **content: Any) -> Any:
        """The reply to a request, such as `send("join_world", world_name=name)`."""
        if not self.is_open:
            raise Broken(f"the connection to {self.endpoint.place} was lost; reset to make another")
        request = protocol.EnvironmentRequest(**{kind: content})
        try:
            response = self._exchange(request) if self._channel else self._connect(request)
        except BaseException as error:
            self.close()  # even on an interrupt, or a later request would get this one's reply
            if isinstance(error, grpc.RpcError | StopIteration):
                raise self._broken(kind, error) from None
            raise
        answered = response.WhichOneof("payload")
        if answered == "error":
            raise self._refused(kind, response.error)
        if answered != kind:
            self.close()
            raise Broken(f"{self.endpoint.place} answered {kind} with {answered or 'nothing'}")
        return getattr(response, kind)

    def hurry(self, seconds: float) -> None:
        """Closes the connection after that long, whatever it is waiting for."""
        timer = threading.Timer(seconds, self.close)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        self._closed.set()
        self._disconnect()

    def _connect(self, request: Any) -> Any:
        threading.Thread(target=self._watch, daemon=True).start()
        give_up = time.monotonic() + min(_START_UP, self.endpoint.deadline / 2)
        while True:
            self._channel = self.endpoint.channel()
            self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
            self._responses = service.EnvironmentStub(self._channel).Process(
                iter(self._requests.get, None), metadata=self.endpoint.metadata
            )
            try:
                return self._exchange(request)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > give_up:
                    raise
            self._disconnect()
            time.sleep(0.25)

    def _disconnect(self) -> None:
        if self._channel:
            self._requests.put(None)
            self._channel.close()

    def _exchange(self, request: Any) -> Any:
        self._due = time.monotonic() + self.endpoint.deadline
        self._requests.put(request)
        try:
            return next(self._responses)
        finally:
            self._due = None

    def _watch(self) -> None:
        """gRPC has a deadline for a whole stream, but none for one message."""
        left = self.endpoint.deadline
        while not self._closed.wait(left):
            due = self._due
            left = self.endpoint.deadline if due is None else due - time.monotonic()
            if left <= 0:
                self._late = True
                self.close()

    def _broken(self, kind: str, error: Any) -> Broken:
        place, code = self.endpoint.place, None
        if self._late:
            code = grpc.StatusCode.DEADLINE_EXCEEDED
            cause = (
                f"{place} did not answer {kind} within the deadline of {self.endpoint.deadline:g} s"
            )
        elif isinstance(error, StopIteration):
            cause = f"{place} closed the connection, and did not answer {kind}"
        else:
            code = error.code()
            cause = f"the connection to {place} failed: {error.details()}{_HINTS.get(code, '')}"
        broken = Broken(cause)
        broken.code = code
        return broken

    def _refused(self, kind: str, status: Any) -> Refused:
        for detail in status.details:
            if detail.type_url == frames.FAULT and kind == "extension":
                fault = frames.read_json(detail.value)
                return Refused(str(fault["cause"]), field=fault["field"], world=fault["world"])
        return Refused(f"{self.endpoint.place} refused {kind}: {status.message}")


def _split(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit("//" + address.partition("://")[2].strip())
        if parts.hostname and parts.port and not parts.path.strip("/") and not parts.username:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(f"{address!r} must be written dm_env_rpc://host:port")
