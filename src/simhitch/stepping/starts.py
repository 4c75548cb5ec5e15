"""Where episodes start: at random, on an even grid, or at the rows of a file."""

import bisect
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    InputError,
    Real,
    SimulatorError,
    Spec,
    Values,
    take,
    unknown,
)
from simhitch.contract.errors import say_mended
from simhitch.encoding.checks import checked
from simhitch.files.columns import TEXT, Table, headings
from simhitch.files.tables import read_table
from simhitch.loading.user_code import check_count
from simhitch.randomness.seeds import run_seed
from simhitch.stepping.rollout import Plan

MOST_EPISODES = 10_000_000
_GRID = re.compile(r"grid(?::(\d{1,9}))?")


def most_episodes(episodes: int | None, starts: Any, default: int) -> int:
    """How many worlds are of use, as far as that is known before the simulator is."""
    if episodes is not None:
        return check_count("episodes", episodes, most=MOST_EPISODES)
    return default if starts is None else MOST_EPISODES


def make_plan(spec: Spec, seed: int, episodes: int | None, starts: Any, default: int) -> Plan:
    """`starts` is None or "random", "grid" or "grid:POINTS", a file, or arrays of starts.

    Fixed starts are used in order, once each unless `episodes` asks for fewer or more. Plain "grid"
    is the finest one that has at most `episodes`, or else `default`, points.
    """
    if episodes is not None:
        episodes = check_count("episodes", episodes, most=MOST_EPISODES)
    name = starts.lower() if isinstance(starts, str) else ""
    if starts is None or name == "random":
        return Plan(run_seed(seed), range(episodes or default))
    if not spec.start:
        raise InputError(f"{spec.name} declares no start fields, so its starts cannot be fixed")
    if grid := _GRID.fullmatch(name):
        if grid[1]:
            start = _grid(spec, check_count("a grid's points", int(grid[1]), least=2))
        else:
            start, episodes = _grid(spec, _finest(spec, episodes, default)), None
    elif isinstance(starts, str | os.PathLike):
        start = _read(spec, Path(starts))
    elif hasattr(starts, "columns"):
        start = _from_columns(spec, _frame_columns(starts), "starts")
    else:
        start = _from_arrays(spec, starts, "starts")
    rows = len(next(iter(start.values())))
    numbers = range(episodes or rows)
    return Plan(run_seed(seed), numbers, take(start, np.arange(len(numbers)) % rows))


def _axes(spec: Spec, points: int) -> list[Array]:
    """The values that each element takes. A Choice takes them all."""
    axes = []
    for name, field in spec.start.items():
        for low, high in zip(*map(np.ravel, field.bounds), strict=True):
            if not high / 2 - low / 2 < 1e30:
                raise InputError(f"a grid needs bounds, and the start field {name!r} has none")
            count = int(high - low + 1) if isinstance(field, Choice) else points
            axis = np.linspace(low, high, count)
            axes.append(np.unique(axis if isinstance(field, Real) else np.rint(axis)))
    return axes


def _finest(spec: Spec, episodes: int | None, default: int) -> int:
    def size(points: int) -> int:
        return math.prod(map(len, _axes(spec, points)))

    if episodes is not None and size(2) > episodes:
        raise InputError(f"the smallest grid of starts has {size(2):,} episodes, not {episodes}")
    most = episodes or default
    return 2 + bisect.bisect_right(range(3, most + 1), most, key=size)


def _grid(spec: Spec, points: int) -> Values:
    if points > MOST_EPISODES or math.prod(map(len, axes := _axes(spec, points))) > MOST_EPISODES:
        raise InputError(
            f"a grid of {points} points on each axis has more than {MOST_EPISODES:,} starts;"
            " use fewer points, or a file of starts"
        )
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return _from_arrays(spec, mesh.reshape(-1, len(axes)), "the grid")


def _read(spec: Spec, path: Path) -> Values:
    if not path.suffix and not path.exists():
        raise unknown(
            "starts", str(path), ["random", "grid", "grid:POINTS", "FILE.csv", "FILE.npy"]
        )
    if path.suffix.lower() != ".npy":
        units = [getattr(field, "unit", "") for field in spec.start.values()]
        return _from_table(spec, read_table(path, _headings(spec), units=units))
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error})") from None
    if array.dtype.names:
        return _from_columns(spec, [(name, array[name]) for name in array.dtype.names], str(path))
    return _from_arrays(spec, array, str(path))


def _headings(spec: Spec) -> list[str]:
    return [heading for name, field in spec.start.items() for heading in headings(name, field)]


def _from_table(spec: Spec, table: Table) -> Values:
    given = [
        name
        for name, field in spec.start.items()
        if any(heading in table for heading in headings(name, field))
    ]
    if not given:
        raise InputError(f"{table.path} has none of the start fields {', '.join(spec.start)}")
    if missing := ", ".join(repr(name) for name in spec.start if name not in given):
        # Leaving a field to chance is fine, unless it may be there under another name.
        if others := ", ".join(map(repr, table.others()[:8])):
            raise InputError(
                f"{table.path} has no column {missing}, but has {others}; correct the heading,"
                " or delete the other columns to leave that start to chance"
            )
        note = f"has no column {missing}, so the simulator chooses that part of each start"
        say_mended(f"{table.path} {note}")
    return {name: table.values(name, spec.start[name]) for name in given}


def _frame_columns(frame: Any) -> list[tuple[str, Array]]:
    """A named index counts as a column, since `set_index` takes one away."""
    index = getattr(getattr(frame, "index", None), "names", ())
    if any(index) and not set(index) & set(frame.columns):
        frame = frame.reset_index()
    named = []
    for name in frame.columns:
        values = np.asarray(frame[name])
        if values.ndim > 1:
            raise InputError(f"starts has several columns called {name!r}; rename one")
        with suppress(ValueError):  # each cell may hold an array field
            values = np.array(values.tolist()) if values.dtype == object else values
        named.append((str(name), values))
    return named


def _from_columns(spec: Spec, named: Sequence[tuple[str, Array]], origin: str) -> Values:
    """A data frame or a record array is read as a file with the same headings would be."""
    columns: list[tuple[str, Array]] = []
    for name, values in named:
        if values.dtype.kind == "f":
            values = values.astype(float)  # whose text gives the same number again
        rows = values.reshape(len(values), math.prod(values.shape[1:])).astype(TEXT)
        labels = headings(name, Real(shape=rows.shape[1:]))
        columns += zip(labels, rows.T, strict=True)
    return _from_table(spec, Table.of(origin, columns, _headings(spec)))


def _from_arrays(spec: Spec, given: Any, origin: str) -> Values:
    """From an array for each field, or from one with a row for each start."""
    if not isinstance(given, Mapping):
        given = _split(spec, given, origin)
    if not given:
        raise InputError(f"{origin} has none of the start fields {', '.join(spec.start)}")
    for name in given.keys() - spec.start.keys():
        raise unknown("start field", name, spec.start)
    lengths = {len(each) if hasattr(each, "__len__") else 0 for each in given.values()}
    if len(lengths) > 1 or 0 in lengths:
        raise InputError(f"{origin} must list one value of each field for each start")
    rows = np.arange(lengths.pop())
    try:
        return {name: checked(name, spec.start[name], each, rows) for name, each in given.items()}
    except SimulatorError as error:
        raise InputError(f"{origin}[{error.world}]: {error.field!r} {error.cause}") from None


def _split(spec: Spec, given: Any, origin: str) -> Values:
    sizes = [math.prod(field.shape) for field in spec.start.values()]
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{origin} must be numbers, with one row for each start") from None
    if array.ndim == 1:
        array = array[:, None] if sum(sizes) == 1 else array[None]
    if array.ndim < 2 or math.prod(array.shape[1:]) != sum(sizes):
        raise InputError(
            f"{origin} has shape {np.shape(given)}, but each row must hold {sum(sizes)} numbers:"
            f" {', '.join(spec.start)}"
        )
    parts = np.split(array.reshape(len(array), sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
    return {
        name: part.reshape(len(array), *field.shape)
        for (name, field), part in zip(spec.start.items(), parts, strict=True)
    }
