"""JSON over one HTTP connection, with a deadline on every wait."""

import http.client
import json
import reprlib
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from simhitch.contract import InputError, SimulatorError
from simhitch.sources.anylogic.server import Server

_HEADERS = {"Content-Type": "application/json"}
_LONGEST_IDLE = 2.0  # a server may drop a connection that has been silent for a few seconds
_SHORTEST_REQUEST = 0.25
_LONGEST_PAUSE = 0.02


class Reply(NamedTuple):
    status: int
    reason: str
    data: Any
    """None unless the body is JSON."""

    @property
    def complaint(self) -> str:
        """What the server says of a request that it refused."""
        data = self.data if isinstance(self.data, dict) else {}
        details = [data.get(key) for key in ("reason", "message", "Exception message")]
        parts = [self.reason, *(str(each).strip().split("\n")[0] for each in details if each)]
        return ": ".join(parts)


class Client(AbstractContextManager["Client"]):
    """A way to a server. It owns `server`, if that was launched for it."""

    def __init__(self, url: str, seconds: float, server: Server | None = None) -> None:
        parts = urlsplit(url)
        kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        try:
            if not parts.hostname:
                raise ValueError("it names no host")
            self._connection = kind[parts.scheme](parts.hostname, parts.port)
        except (ValueError, http.client.InvalidURL) as error:
            raise InputError(f"{url} is not a server's address: {error}") from None
        self._prefix = parts.path.rstrip("/")
        self._server = server
        self._last_used = 0.0
        self.begin(seconds)

    def begin(self, seconds: float) -> None:
        """Starts the deadline that the following requests and waits share."""
        self._seconds = seconds
        self._began = time.monotonic()

    def polls(self) -> Iterator[float]:
        """Yields the seconds waited, until the deadline. Pauses add at most a tenth to a wait."""
        began = time.monotonic()
        yield 0.0
        while (now := time.monotonic()) < self._began + self._seconds:
            time.sleep(min((now - began) / 10, _LONGEST_PAUSE))
            yield time.monotonic() - began

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        """The answer to a request that must succeed."""
        reply = self.send(method, path, body)
        if reply.status >= 300:
            raise self.failure(f"the server refused {method} {path}: {reply.complaint}")
        if method == "GET" and reply.data is None:
            raise self.failure(f"the answer to GET {path} is not JSON")
        return reply.data

    def send(self, method: str, path: str, body: Any = None) -> Reply:
        connection, now = self._connection, time.monotonic()
        if now - self._last_used > _LONGEST_IDLE:
            connection.close()
        connection.timeout = max(self._began + self._seconds - now, _SHORTEST_REQUEST)
        if connection.sock:
            connection.sock.settimeout(connection.timeout)
        encoded = None if body is None else json.dumps(body, default=_as_text).encode()
        try:
            connection.request(method, self._prefix + path, encoded, _HEADERS)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            self._last_used = 0.0  # so that a late reply is not taken for the next one
            if isinstance(error, TimeoutError):
                raise self.overdue(f"the server has not answered {method} {path}") from None
            raise self.failure(f"the server cannot be reached ({error})", is_gone=True) from None
        self._last_used = time.monotonic()
        try:
            data = json.loads(content) if content else None
        except ValueError:
            data = None
        return Reply(response.status, response.reason, data)

    def overdue(self, cause: str) -> SimulatorError:
        advice = "if the model is only slow, raise the option deadline"
        return self.failure(f"{cause} after {self._seconds:g} s ({advice})")

    def failure(self, cause: str, is_gone: bool = False) -> SimulatorError:
        """The error for a cause, with what the server's logs add to it."""
        return SimulatorError(self._server.explain(cause, is_gone) if self._server else cause)

    def close(self) -> None:
        self._connection.close()
        if self._server:
            self._server.close()

    def __exit__(self, *exception: object) -> None:
        self.close()


def _as_text(value: Any) -> str:
    if not hasattr(value, "isoformat"):
        raise InputError(f"{reprlib.repr(value)} cannot be sent to an AnyLogic model")
    return str(value.isoformat())
