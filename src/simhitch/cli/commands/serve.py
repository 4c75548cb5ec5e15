import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from simhitch.cli.options import SetOptions, Source, Timeout, Workers, source_of


def serve(
    source: Source,
    port: Annotated[int, typer.Option(help="0 takes any free port.", show_default=False)],
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs TLS and a token.")
    ] = "127.0.0.1",
    certificate: Annotated[Path | None, typer.Option(help="For TLS, in PEM form.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds a secret that every client must send.")
    ] = None,
    max_connections: Annotated[int, typer.Option(help="Clients at one time.")] = 64,
    max_worlds: Annotated[int, typer.Option(help="For each connection.")] = 4096,
    max_message_mb: Annotated[int, typer.Option(help="The largest request.")] = 16,
    workers: Workers = 0,
    timeout: Timeout = None,
    options: SetOptions = None,
) -> None:
    """Offer a simulator over dm_env_rpc, until interrupted."""
    from simhitch.execution.resolve import make
    from simhitch.targets.rpc import Server

    given = source_of(source, options)
    server = Server(
        lambda worlds: make(given, worlds=worlds, workers=workers, timeout=timeout),
        port=port,
        host=host,
        certificate=certificate,
        key=key,
        token_file=token_file,
        max_connections=max_connections,
        max_worlds=max_worlds,
        max_message_mb=max_message_mb,
        isolated=bool(workers or timeout),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        typer.echo(f"serving {server.spec.name} at {server.address}")
        server.wait()
