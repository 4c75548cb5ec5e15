"""Fits a task's fields to those of its source."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import Column, Field, InputError, Role, Set, Spec, unknown
from simhitch.sources.outside import Entry, at
from simhitch.tasks.file import Task


def fitted_spec(task: Task, source: Spec) -> Spec:
    roles = source.roles.values()
    _check_names("observation", task.observation, [n for r in roles for n in r.observation])
    _check_names("action", task.action, [name for role in roles for name in role.action])
    _check_names("start", task.start, source.start)
    metrics = source.metrics if task.metrics is None else task.metrics
    _check_names("metrics", metrics, source.metrics)
    return dataclasses.replace(
        source,
        roles={name: _fitted_role(task, role) for name, role in source.roles.items()},
        start={**source.start, **_refined("start", task.start, source.start)},
        metrics={name: source.metrics[name] for name in metrics},
        horizon=min(filter(None, (task.horizon, source.horizon)), default=None),
        has_reward=source.has_reward or task.reward is not None,
        training={**source.training, **task.training},
    )


def _fitted_role(task: Task, role: Role) -> Role:
    for name in role.action:
        if task.action and name not in task.action:
            raise InputError(
                f"[action] leaves out {name!r}; list it as {name} = {{}}, or hold it at a value"
            )
    action = _refined("action", task.action, role.action) if task.action else role.action
    for name, field in action.items():
        with at(f"[action] {name}"):
            _check_within(field, role.action[name])
    return Role(
        _refined("observation", task.observation, role.observation)
        if task.observation
        else role.observation,
        {n: field for n, field in action.items() if task.action.get(n, Entry()).value is None},
    )


def _refined(table: str, entries: Mapping[str, Entry], fields: Mapping[str, Field]) -> Any:
    refined: dict[str, Field] = {}
    for name, entry in entries.items():
        with at(f"[{table}] {name}"):
            if isinstance(field := fields.get(name), Set):
                if entry != Entry():
                    raise InputError(f"it is a Set, which is taken whole: write {name} = {{}}")
                refined[name] = field
            elif field is not None:
                refined[name] = entry.refine(field)
    return refined


def _check_within(field: Column, limits: Column) -> None:
    (low, high), (least, most) = field.bounds, limits.bounds
    # Bounds kept as float32 differ a little from the decimals that were written for them.
    below = (low < least) & ~np.isclose(low, least, rtol=1e-6, atol=0)
    above = (high > most) & ~np.isclose(high, most, rtol=1e-6, atol=0)
    if (below | above).any():
        raise InputError(f"the source takes only {least.min():g} to {most.max():g}")


def _check_names(table: str, names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise unknown(f"{table} field", name, known)
