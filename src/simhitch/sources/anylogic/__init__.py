"""AnyLogic models, through the Alpyne server: launched on an export, or already running."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from simhitch.contract import InputError, Simulator, SimulatorError
from simhitch.loading.user_code import check_count, check_options
from simhitch.sources.anylogic.alpyne0 import Alpyne0
from simhitch.sources.anylogic.alpyne1 import Alpyne1
from simhitch.sources.anylogic.client import Client
from simhitch.sources.anylogic.description import describe_model
from simhitch.sources.anylogic.server import Server
from simhitch.sources.anylogic.session import Session, Settings
from simhitch.sources.anylogic.world import AnyLogicWorld
from simhitch.sources.outside import MOST_PROCESSES, Outline, Selection
from simhitch.stepping.worlds import Worlds

_BATCH = 4
_LEAST_STARTUP = 60.0


def open_anylogic(
    name: str, *, worlds: int, selection: Selection | None = None, **options: Any
) -> Simulator:
    """`name` is an export or a server's URL. The options are those of `Settings`."""
    check_options(Settings, options)
    settings = Settings(**options)
    check_count("worlds", worlds, most=MOST_PROCESSES)
    with _sessions(name, worlds, settings) as (sessions, opened):
        outline = describe_model(_title(name), sessions[0], selection or Selection())
        is_lone = _is_url(name) and isinstance(sessions[0], Alpyne1)
        spec = outline.spec(
            selection or Selection(), horizon=settings.horizon, batch=1 if is_lone else _BATCH
        )
        simulator = Worlds([AnyLogicWorld(each, outline, spec, selection) for each in sessions])
        opened.pop_all()
    return simulator


def outline_anylogic(name: str, **options: Any) -> Outline:
    """All that a model offers, by its schema and a trial reset."""
    check_options(Settings, options)
    with _sessions(name, 1, Settings(**options)) as (sessions, _):
        return describe_model(_title(name), sessions[0], None)


@contextmanager
def _sessions(
    name: str, count: int, settings: Settings
) -> Iterator[tuple[list[Session], ExitStack]]:
    """A session for each world, closed on leaving unless the caller empties the stack."""
    with ExitStack() as opened:
        try:
            connect = _attach if _is_url(name) else _launch
            yield connect(name, count, settings, opened), opened
        except SimulatorError as error:
            error.simulator = name
            raise


def _launch(name: str, count: int, settings: Settings, opened: ExitStack) -> list[Session]:
    servers = [opened.enter_context(Server(Path(name), settings)) for _ in range(count)]
    sessions: list[Session] = []
    for server in servers:  # which have all been starting meanwhile
        url = server.await_url(max(settings.deadline, _LEAST_STARTUP))
        client = opened.enter_context(Client(url, max(settings.deadline, _LEAST_STARTUP), server))
        sessions.append(Alpyne1(client, client.ask("GET", "/version"), settings))
    return sessions


def _attach(url: str, count: int, settings: Settings, opened: ExitStack) -> list[Session]:
    clients = [opened.enter_context(Client(url, settings.deadline)) for _ in range(count)]
    reply = clients[0].send("GET", "/version")
    if isinstance(reply.data, dict) and "observation" in reply.data:
        if count > 1:
            raise InputError(
                f"{url} holds one run, so it is one world; for {count}, give the export itself"
            )
        return [Alpyne1(clients[0], reply.data, settings)]
    reply = clients[0].send("GET", "/versions/number/0")
    if not isinstance(reply.data, dict) or "experimentTemplate" not in reply.data:
        raise InputError(f"{url} answers, but not as an Alpyne server does: it gives no schema")
    sessions: list[Session] = [Alpyne0(client, reply.data, settings) for client in clients]
    for session in sessions:
        opened.callback(session.close)
    return sessions


def _is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def _title(name: str) -> str:
    if _is_url(name):
        return name
    path = Path(name).resolve()
    return path.parent.name if path.suffix == ".jar" else path.stem
