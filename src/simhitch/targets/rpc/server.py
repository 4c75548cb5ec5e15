"""The gRPC server: who may connect, and how much each may use."""

import hmac
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, Self

from simhitch.contract import InputError, Simulator
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import check_count
from simhitch.protocols.rpc import grpc
from simhitch.protocols.rpc.access import (
    AUTHORIZATION,
    host_and_port,
    is_loopback,
    read_bearer,
    read_pem,
)
from simhitch.targets.rpc.host import Host
from simhitch.targets.rpc.session import Session

_PING_MS = 60_000  # a client that has vanished gives its worlds back after two of these
_STOPPING = 10.0  # seconds


class Server:
    """Serves from the moment it is made. `make(worlds)` gives a new, checked simulator.

    Each connection gets simulators of its own, of at most `max_worlds` worlds in all. Calls to
    them take turns, unless each is `isolated` in its own process. Port 0 takes any free port.
    """

    def __init__(
        self,
        make: Callable[[int], Simulator],
        *,
        port: int = 0,
        host: str = "127.0.0.1",
        certificate: PathLike | None = None,
        key: PathLike | None = None,
        token_file: PathLike | None = None,
        max_connections: int = 64,
        max_worlds: int = 4096,
        max_message_mb: int = 16,
        isolated: bool = False,
    ) -> None:
        if not is_loopback(host) and None in (certificate, key, token_file):
            raise InputError(
                f"{host!r} is not loopback, so other machines could connect; that needs TLS and a"
                " token: give --certificate, --key and --token-file"
            )
        port = check_count("port", port, least=0, most=65_535)
        connections = check_count("max_connections", max_connections, most=10_000)
        options = {
            "grpc.max_receive_message_length": (
                check_count("max_message_mb", max_message_mb, most=2047) << 20
            ),
            "grpc.so_reuseport": 0,  # or a second server would share the port in silence
            "grpc.keepalive_time_ms": _PING_MS,
            "grpc.keepalive_timeout_ms": _PING_MS,
        }
        credentials = _credentials(certificate, key)
        self._bearer = None if token_file is None else read_bearer(token_file).encode()
        self._host = Host(make, check_count("max_worlds", max_worlds), isolated)
        self.spec = self._host.spec

        self._threads = ThreadPoolExecutor(connections)
        self._server = grpc.server(
            self._threads, options=list(options.items()), maximum_concurrent_rpcs=connections
        )
        # Raw bytes, because once gRPC has failed to parse a request, its server may never stop.
        methods = {"Process": grpc.stream_stream_rpc_method_handler(self._process)}
        handler = grpc.method_handlers_generic_handler("dm_env_rpc.v1.Environment", methods)
        self._server.add_generic_rpc_handlers([handler])
        self.address = f"dm_env_rpc://{host_and_port(host, self._bind(host, port, credentials))}"
        self._server.start()

    def wait(self) -> None:
        self._server.wait_for_termination()

    def close(self) -> None:
        """Drops every connection. Each closes its simulators once its current call is over."""
        self._server.stop(grace=0).wait(_STOPPING)
        self._threads.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _process(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        """The protocol's one method: a connection, with one reply to each request."""
        given = dict(context.invocation_metadata()).get(AUTHORIZATION, "")
        if self._bearer and not hmac.compare_digest(given.encode(), self._bearer):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
        with closing(Session(self._host)) as session:
            for request in requests:
                yield session.answer(request)

    def _bind(self, host: str, port: int, credentials: Any) -> int:
        place = host_and_port(host, port)
        try:
            if credentials is None:
                return int(self._server.add_insecure_port(place))
            return int(self._server.add_secure_port(place, credentials))
        except RuntimeError:
            raise InputError(
                f"cannot listen on {place}: the port is in use, or the address is not ours"
            ) from None


def _credentials(certificate: PathLike | None, key: PathLike | None) -> Any:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InputError("TLS needs both --certificate and --key")
    pair = read_pem("private key", key), read_pem("certificate", certificate)
    try:  # gRPC would only say that it cannot bind
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise InputError(
            f"{key} must be the key of {certificate}, and have no password ({error})"
        ) from None
    return grpc.ssl_server_credentials([pair])
