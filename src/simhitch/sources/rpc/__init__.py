"""`dm_env_rpc://host:port`: a simulator in another process, written in any language."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from simhitch.contract import Column, InputError, Real, Simulator, unknown
from simhitch.contract.errors import say_mended
from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import check_count
from simhitch.sources.rpc.batch import open_batch
from simhitch.sources.rpc.plain import SEEDINGS, Remote, RemoteWorld
from simhitch.sources.rpc.specs import Layout
from simhitch.sources.rpc.stream import Endpoint
from simhitch.stepping.worlds import Record, Worlds

MOST_CONNECTIONS = 1024


def open_rpc(
    address: str,
    *,
    worlds: int,
    deadline: float = 60.0,
    tls: bool | PathLike = False,
    token_file: PathLike | None = None,
    frames: bool = True,
    settings: Record | None = None,
    join_settings: Record | None = None,
    seeding: str | None = None,
    start_fields: Mapping[str, Column] | Sequence[str] | None = None,
    observed: Sequence[str] | str | None = None,
    reward: str | None = None,
    horizon: int | None = None,
    protobuf: Any = None,
    descriptors: PathLike | None = None,
    lengths: Mapping[str, int] | None = None,
) -> Simulator:
    """Uses the frames extension if the server has it, and else a connection for each world.

    The options after `frames` belong to the plain protocol, so giving one selects it.
    """
    endpoint = Endpoint.of(address, deadline, tls, token_file)
    plain = settings, join_settings, seeding, start_fields, observed, reward, horizon, protobuf
    if frames and all(each is None for each in plain) and (batch := open_batch(endpoint, worlds)):
        return batch

    if seeding not in (None, *SEEDINGS):
        raise unknown("seeding", seeding, SEEDINGS)
    decoder = None
    if protobuf is not None:
        from simhitch.protocols.protobuf import MessageDecoder, message_class

        decoder = MessageDecoder(message_class(protobuf, descriptors), lengths)
    names = [observed] if isinstance(observed, str) else observed
    if isinstance(start_fields, list | tuple):
        start_fields = dict.fromkeys(start_fields, Real())
    remote = Remote(
        endpoint,
        _mapping("settings", settings),
        _mapping("join_settings", join_settings),
        _mapping("start_fields", start_fields),
        None if horizon is None else check_count("horizon", horizon),
        partial(Layout, reward=reward, observed=names, decoder=decoder),
    )
    return _open_worlds(remote, check_count("worlds", worlds, most=MOST_CONNECTIONS), seeding)


def _open_worlds(remote: Remote, count: int, seeding: str | None) -> Simulator:
    found = seeding

    def make_world() -> RemoteWorld:
        nonlocal found
        world = RemoteWorld(remote)
        world.seeding = found = found or world.find_seeding()
        return world

    simulator = Worlds.of(make_world, count)
    layout: Layout = simulator.members[0].layout  # type: ignore[attr-defined]
    if layout.left_out:
        _note(
            simulator, f"left out, as not a fixed amount of numbers: {', '.join(layout.left_out)}"
        )
    if found == "none" and not seeding:
        _note(simulator, "the setting 'seed' does not make its episodes repeat, so none is sent")
    return simulator


def _note(simulator: Simulator, note: str) -> None:
    say_mended(f"{simulator.spec.name}: {note}")


def _mapping(option: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option} must be a dict, not {given!r}")
    return given or {}
