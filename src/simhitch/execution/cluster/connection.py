"""Connects to a Ray cluster within a deadline, or starts one that stays on this machine."""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from simhitch.contract import InputError

LOCAL, AUTO = "local", "auto"
_CLIENT = "ray://"
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected(address: str, deadline: float) -> Iterator[None]:
    """A connection that the caller has made already is used as it is, and left open."""
    if ray.is_initialized():
        if address != AUTO and address != (current := ray.get_runtime_context().gcs_address):
            raise InputError(
                f"this process is connected to Ray already, at {current}; pass ray='auto' to use"
                " that cluster, or call ray.shutdown() first"
            )
        yield
        return
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address == LOCAL:
            stack.enter_context(loopback_only())
            # With a node's TPUs counted as none, Ray does not ask a cloud for their type.
            ray.init(LOCAL, include_dashboard=False, resources={"TPU": 0}, **_QUIET)
        else:
            _join(address, deadline)
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray node that is started in here listens on 127.0.0.1, and calls nothing outside.

    Ray has no option for either. It swaps 127.0.0.1 for the outward address unless clusters are
    disabled, and its API server asks clouds for their metadata even with statistics off.
    """
    import ray._private.node

    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(ray._private.node.Node, "start_api_server"),
    ):
        yield


def _join(address: str, deadline: float) -> None:
    try:
        if address != AUTO:
            socket.create_connection(_host_and_port(address), deadline).close()
        if not address.startswith(_CLIENT):
            _ask_if_healthy(address, deadline)
        ray.init(address, **_QUIET)
    except (OSError, ImportError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot join the Ray cluster at {address}: {cause.rstrip('.')}; give the address that"
            " `ray start --head` printed, or 'local' to start a cluster here"
        ) from error


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme in ("", "ray") and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(f"a Ray address is HOST:PORT, ray://HOST:PORT, auto or local, not {address!r}")


def _ask_if_healthy(address: str, deadline: float) -> None:
    """In another process, because `ray.init` retries for minutes and cannot be interrupted."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "health-check"]
    command += [] if address == AUTO else ["--address", address]
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=deadline)
    except subprocess.TimeoutExpired:
        raise ConnectionError(f"it did not answer as Ray does within {deadline:g} s") from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise ConnectionError(last_line.partition(": ")[2].partition(". ")[0] or "it is unhealthy")
