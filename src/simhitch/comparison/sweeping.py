"""Runs a sweep."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.comparison.comparison import Comparison
from simhitch.comparison.playing import Trial, result_of
from simhitch.comparison.sweep import Axis, Bar, Point, Sweep, grid
from simhitch.comparison.trials import run_trials
from simhitch.contract import Array, InputError, Real, Reference, Spec
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.sources.source import Source
from simhitch.stepping.rollout import Plan

EPISODES_A_POINT = 20


def checked_axes(axes: Sequence[Axis], source: Source, runtime: Runtime) -> list[Axis]:
    """Tells start fields from options, and refuses a wrong name before anything has run."""
    runtime = runtime.with_worlds(1)
    with open_simulator(source, runtime) as simulator:
        spec = simulator.spec
    axes = [_with_start_field(axis, spec) for axis in axes]
    for axis in (each for each in axes if each.field is None):
        try:
            open_simulator(Source.of(source, {axis.name: axis.values[1]}), runtime).close()
        except InputError as error:
            fields = f" (its start fields are {', '.join(spec.start)})" * bool(spec.start)
            raise InputError(
                f"cannot sweep {axis.name!r} of {spec.name}{fields}: {error}"
            ) from None
    return axes


def _with_start_field(axis: Axis, spec: Spec) -> Axis:
    reference = Reference.parse(axis.name, spec.start)
    if reference.name not in spec.start and not reference.index:
        return axis
    field = reference.field(spec.start, "start field")
    values = axis.values if isinstance(field, Real) else sorted(set(map(round, axis.values)))
    if len(values) < 2:
        raise InputError(f"{axis.name!r} is a whole number, and its sweep holds only {values[0]}")
    return dataclasses.replace(axis, values=values, field=field)


def run_sweep(
    axes: Sequence[Axis],
    source: Source,
    runtime: Runtime,
    controllers: Mapping[str, Any],
    plan: Plan,
    unswept: Comparison,
) -> Sweep:
    """Every point gets the plan's seeds, so that only what is swept differs between them."""
    spec, trials = unswept.spec, []
    names = [each.name for each in unswept.contenders]
    swept = {each.name: Reference.parse(each.name, spec.start) for each in axes if each.field}
    base = {each.name: _base_start(each, plan, unswept) for each in swept.values()}
    for at in grid(axes):
        start = {name: each.copy() for name, each in base.items()}
        for name, part in swept.items():
            start[part.name][:, *part.index] = at[name]
        there = dataclasses.replace(plan, start={**plan.start, **start})
        options = {name: value for name, value in at.items() if name not in swept}
        trials += [Trial(name, controllers[name], there, sweep_options=options) for name in names]
    played = run_trials("Sweeping", source, runtime, trials)
    results = [result_of(spec, t.name, [each]) for t, each in zip(trials, played, strict=True)]
    count, points = len(names), []
    bars = {name: Bar.of(unswept[name], results[at::count]) for at, name in enumerate(names)}
    for place, at in enumerate(grid(axes)):
        here = slice(place * count, (place + 1) * count)
        errors = {n: each.error for n, each in zip(names, played[here], strict=True) if each.error}
        points.append(Point(at, results[here], errors, bars))
    return Sweep(axes, points)


def _base_start(part: Reference, plan: Plan, unswept: Comparison) -> Array:
    """Each episode's start of a field. The rest of an array stays as it was without the sweep."""
    name, field, count = part.name, unswept.spec.start[part.name], len(plan.episodes)
    if name in plan.start:
        return np.asarray(plan.start[name], field.dtype)
    if not part.index:
        return np.zeros((count, *field.shape), field.dtype)
    result, found = min(unswept.controllers, key=lambda each: each.lost), []
    for episode in np.flatnonzero(result.finished)[:count]:
        columns = [f"{group}.{name}" for group in ("hidden", "true", "observation")]
        tables = unswept.rows_of(result, episode).values()
        found += [rows[each][0] for rows in tables for each in columns if each in rows][:1]
    if not found:
        raise InputError(f"to sweep a part of {name!r}, give the rest of it with --starts")
    return np.resize(np.array(found, field.dtype), (count, *field.shape))
