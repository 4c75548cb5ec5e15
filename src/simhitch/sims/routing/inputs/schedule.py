"""The rate schedule, which coord-sim calls a trace: changes of rate and capacity over time."""

import math
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array, InputError, unknown
from simhitch.files.columns import Table
from simhitch.files.tables import read_table
from simhitch.sims.routing.inputs.network import Network, node_name

LARGEST_SCHEDULE_MB = 20
EVERY_INGRESS = -1

_COLUMNS = ("time", "node", "inter_arrival_mean", "cap")
_EARLY = 1  # coord-sim applies each row this long before its time


class Change(NamedTuple):
    time: float
    node: int
    mean_gap: float
    """Infinite for an ingress that falls silent."""
    capacity: float
    """NaN where it stays as it is."""


def read_schedule(path: Path, network: Network) -> list[Change]:
    table = read_table(path, _COLUMNS, most_bytes=LARGEST_SCHEDULE_MB * 10**6)
    times = table.numbers("time")
    _require(table, times >= 0, "time must not be negative")
    gaps = table.numbers("inter_arrival_mean", {"none": math.inf})
    _require(table, gaps > 0, "inter_arrival_mean must be above 0, or None for no traffic")
    _refuse_typos(table)
    nodes = _nodes(table, network) if "node" in table else [EVERY_INGRESS] * len(table)
    capacities = np.full(len(table), math.nan)
    if "cap" in table:
        if "node" not in table:
            raise InputError(f"{path}: the column 'cap' needs a column 'node'")
        capacities = table.numbers("cap", {"": math.nan})
        _require(table, ~(capacities < 0), "cap must not be negative")
    return list(map(Change, (times - _EARLY).tolist(), nodes, gaps.tolist(), capacities.tolist()))


def _refuse_typos(table: Table) -> None:
    """A misspelt optional column would quietly change what every row means."""
    strangers = [heading for heading in map(str.lower, table.header) if heading not in _COLUMNS]
    for name in _COLUMNS:
        if name not in table and (near := get_close_matches(name, strangers, 1, 0.54)):
            raise InputError(f"{table.path}: should the column {near[0]!r} be called {name!r}?")


def _nodes(table: Table, network: Network) -> list[int]:
    places = {node.name.casefold(): place for place, node in enumerate(network.nodes)}
    found = []
    for row, name in enumerate(table.texts("node")):
        if (key := node_name(name).casefold()) not in places:
            raise InputError(f"{table.where(row)}: {unknown('node', name, places)}")
        found.append(places[key])
    return found


def _require(table: Table, holds: Array, rule: str) -> None:
    if not holds.all():
        raise InputError(f"{table.where(int(holds.argmin()))}: {rule}")
