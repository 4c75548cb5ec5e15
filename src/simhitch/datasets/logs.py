"""Imports a plant's own log, so that real data takes the same path as simulated data."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Column,
    InputError,
    Real,
    Role,
    Set,
    SimulatorError,
    Spec,
    Values,
    take,
)
from simhitch.contract.errors import say_mended
from simhitch.datasets.dataset import Dataset
from simhitch.datasets.folder import Folder, Part, arranged, group, step_fields
from simhitch.datasets.overwriting import overwriting
from simhitch.execution.resolve import make
from simhitch.files.atomic import PathLike, check_unused, sole_writer
from simhitch.files.columns import Table, headings
from simhitch.files.tables import read_table
from simhitch.modelling.tracking import TrackingReward
from simhitch.stepping.episodes import steps_within
from simhitch.tasks import Step, Task, read_task
from simhitch.tasks.posing import TRACKING


def import_log(
    log: PathLike,
    task: Any,
    out: PathLike,
    *,
    overwrite: bool = False,
    skip_bad_readings: bool = False,
    **options: Any,
) -> Dataset:
    """Makes a dataset of a CSV or Parquet file that has a row for each moment.

    A row holds what was observed, and the action that was then taken. The task file gives the
    fields, reward, endings and horizon. Any other source will do if the log has a column `reward`.
    With `skip_bad_readings`, a cell that holds no number is a gap, and not an error.
    """
    log, out = Path(log), Path(out)
    with sole_writer(out):
        if not overwrite:
            check_unused(out)
        rules = read_task(task) if str(task).lower().endswith(".toml") else None
        spec = _spec(task, rules, options)
        (name,) = spec.roles
        steps = _cut(*_read_steps(log, spec, rules, skip_bad_readings), spec.horizon)
        if "reward" not in steps:
            steps["reward"] = tracking_rewards(steps, spec)
        episodes = _episodes(steps)
        count = len(episodes["episode"])
        about = {"log": log.name, "episodes": count, "episodes_per_part": count}
        with overwriting(Folder(out, spec, about)) as folder:
            folder.write(0, Part({name: arranged(steps, step_fields(spec, name))}, episodes))
    return Dataset(out)


def _read_steps(
    log: Path, spec: Spec, rules: Task | None, skip_bad_readings: bool
) -> tuple[dict[str, Array], Array]:
    """The columns of each step, and the place in time order of the row at which it begins."""
    from simhitch.files.timeline import EPISODE_HEADINGS, TIME_HEADINGS, read_timeline

    (role,) = spec.roles.values()
    fields = {**role.columns, **role.action}
    read = {"reward", *rules.names_read, *(rules.metrics or ())} if rules else {"reward"}
    extras = sorted(read - {*fields, "time"})
    of = {name: rules.column(name) if rules else name for name in (*fields, *extras)}
    wanted = [each for name, field in fields.items() for each in headings(of[name], field)]
    own = [each for name, field in fields.items() for each in headings(name, field)]
    labels = [
        each
        for each in (*EPISODE_HEADINGS, *TIME_HEADINGS)
        if each not in {*wanted, *own} - {"time"}
    ]
    units = [getattr(field, "unit", "") for field in fields.values()]
    table = _read(log, [*wanted, *(of[each] for each in extras)], [*labels, *own], units)
    column = of | {name: _column(table, name, of[name], field) for name, field in fields.items()}
    line = read_timeline(table, labels, spec.simultaneous, spec.sample_time)

    # A step runs from one row to the next, so an episode's last row needs no action.
    table = table.select(line.order)
    joined, is_good = line.joined, np.ones(len(table), bool)
    if skip_bad_readings:
        others_read = {each: Real() for each in extras if column[each] in table}
        is_good = ~_bad_readings(table, {**role.columns, **others_read}, column)
        could_act = ~_bad_readings(table, role.action, column, np.append(joined, False))
        joined = joined & (is_good & could_act)[:-1] & is_good[1:]
    before = np.flatnonzero(joined)
    if not len(before):
        raise InputError(f"{log} has no two rows of one episode, so it holds no step")
    alone = ~(np.append(line.joined, False) | np.append(False, line.joined))
    _note_rows(table, alone, "it is alone in its episode, so it makes no step")
    acting, arrived = table.select(before), table.select(before + 1)
    observed = _values(table.select(np.flatnonzero(is_good)), role.columns, column)
    actions, places = _values(acting, role.action, column), np.cumsum(is_good)[before] - 1
    others = {"time": line.time[before + 1]} | {
        each: (acting if each == "reward" else arrived).numbers(column[each])
        for each in extras
        if column[each] in table
    }
    table.release()
    time, following = line.time[before], take(observed, places + 1)
    step = Step(following, actions, take(observed, places), others)
    del line, observed  # a large log's peak of memory is here
    columns = _judge(step, role, rules, arrived) | {"time": time}
    terminated = columns["terminated"]
    # What follows an ending is a restart, and not the outcome of an action.
    is_restart = np.append(False, terminated[:-1] & (np.diff(before) == 1))
    _note_rows(arrived, is_restart & terminated, "its episode has already ended, so it is left out")
    groups = {"observation": step.previous, "action": actions, "next_observation": following}
    columns |= {
        f"{prefix}.{n}": each for prefix, values in groups.items() for n, each in values.items()
    }
    if is_restart.any():
        return take(columns, ~is_restart), before[~is_restart]
    return columns, before


def _column(table: Table, name: str, of: str, field: Column) -> str:
    """`of` may be a source's name for the field, which the log need not use."""
    has_of, has_name = (headings(each, field)[0] in table for each in (of, name))
    return name if has_name and not has_of else of


def _bad_readings(
    table: Table, fields: Mapping[str, Column], column: Mapping[str, str], needed: Any = True
) -> Array:
    """A column that is mostly bad is left to be refused, since it is likely the wrong one."""
    is_bad = np.zeros(len(table), bool)
    for name, field in fields.items():
        if (unreadable := table.unreadable(column[name], field) & needed).mean() < 0.5:
            _note_rows(table, unreadable, f"{column[name]!r} has no reading, which makes a gap")
            is_bad |= unreadable
    return is_bad


def _note_rows(table: Table, which: Array, note: str) -> None:
    if which.any():
        say_mended(f"{table.where(int(which.argmax()))}: {note} ({which.sum():,} in all)")


def _spec(source: Any, rules: Task | None, options: Mapping[str, Any]) -> Spec:
    if rules is not None and rules.source is None:
        role = rules.role()
        declared = {name: getattr(rules, name) for name in ("horizon", "sample_time", "limits")}
        spec = Spec.single(rules.path.stem, role.observation, role.action, **declared)
    else:
        with make(source, **options) as simulator:
            spec = simulator.spec
    (role, *others) = spec.roles.values()
    if others or any(isinstance(field, Set) for field in role.observation.values()):
        raise InputError(f"{spec.name} has several roles or a Set, which a log cannot hold")
    return spec


def _read(
    log: Path, expected: Collection[str], optional: Collection[str], units: Collection[str]
) -> Table:
    if log.suffix.lower() not in (".parquet", ".pq") or not log.is_file():
        return read_table(log, expected, optional=optional, units=units)
    from simhitch.datasets.parquet import read_as_text

    return Table.of(log, read_as_text(log), expected, optional)


def _values(
    table: Table, fields: Mapping[str, Column], column: Mapping[str, str]
) -> dict[str, Array]:
    """A value out of bounds is kept, as it may be true, but it often means another unit."""
    values = {name: table.values(column[name], field) for name, field in fields.items()}
    for name, field in fields.items():
        low, high = field.bounds
        entries = ((values[name] < low) | (values[name] > high)).reshape(len(table), -1)
        outside = np.asarray(entries.any(axis=1))
        limits = f"{low.min():g} to {high.max():g}"
        _note_rows(table, outside, f"{name!r} is outside {limits}, and is kept as it is")
    return values


def _judge(step: Step, role: Role, rules: Task | None, arrived: Table) -> dict[str, Array]:
    """Each step's "terminated", and its "reward" unless that is the tracking reward."""
    written = rules and rules.reward
    try:
        columns = {"terminated": rules.endings(step) if rules else np.zeros(len(arrived), bool)}
        if written and written.given == TRACKING and TRACKING not in step.others:
            return columns
        if rules and written:
            return columns | {"reward": rules.rewards(step)}
        if "reward" in step.others:
            return columns | {"reward": step.others["reward"]}
        if rules and rules.source is None and role.loops:
            return columns
        raise InputError(
            "it has no column 'reward'; add one, or use a task file with a setpoint or a line"
            ' such as reward = "reward.py:reward"'
        )
    except InputError as error:
        raise InputError(f"{arrived.path}: {error}") from error
    except SimulatorError as error:
        place = arrived.path if error.world is None else arrived.where(error.world)
        error.world = error.simulator = None
        raise InputError(f"{place}: {error}") from error


def _cut(steps: dict[str, Array], rows: Array, horizon: int | None) -> dict[str, Array]:
    """The steps in episodes, which end where rows are not consecutive, and at the horizon."""
    step = steps_within(np.cumsum(np.diff(rows, prepend=-2) > 1))
    if horizon is not None:
        step %= horizon
    episode = np.cumsum(step == 0) - 1
    truncated = np.append(step[1:] == 0, True) & ~steps["terminated"]
    return steps | {"episode": episode, "agent": 0 * episode, "step": step, "truncated": truncated}


def tracking_rewards(steps: Values, spec: Spec) -> Array:
    """As a simulator would give them. An episode's first action counts as no move."""
    (role,) = spec.roles.values()
    rows, actions = np.arange(len(steps["step"])), group(steps, "action")
    tracking = TrackingReward(role, len(rows))
    tracking.note_setpoints(rows, group(steps, "observation"))
    tracking.note_moves(rows, take(actions, rows - (steps["step"] > 0)), actions)
    left = spec.horizon - 1 - steps["step"] if spec.horizon else 0
    return tracking(rows, group(steps, "next_observation"), left * steps["terminated"])


def _episodes(steps: Values) -> Values:
    episode = steps["episode"]
    count = episode[-1] + 1
    return {
        "episode": np.arange(count),
        "lost": np.zeros(count, bool),
        "steps": np.bincount(episode),
        "return": np.bincount(episode, steps["reward"]),
    }
