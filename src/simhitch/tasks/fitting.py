"""Fits a task's fields to those of its source."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import Column, Field, InputError, Role, SampleTime, Set, Spec, unknown
from simhitch.modelling.values import at
from simhitch.tasks.entries import Line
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
        start={**source.start, **refined(task.start, source.start)},
        metrics={name: source.metrics[name] for name in metrics},
        horizon=min(filter(None, (task.horizon, source.horizon)), default=None),
        has_reward=source.has_reward or task.reward is not None,
        sample_time=_sample_time(task.sample_time, source),
        training={**source.training, **task.training},
    )


def _fitted_role(task: Task, role: Role) -> Role:
    for name in role.action:
        if task.action and name not in task.action:
            raise InputError(
                f"[action] leaves out {name!r}; list it as {name} = {{}}, or hold it at a value"
            )
    action = refined(task.action, role.action) if task.action else role.action
    for name, field in action.items():
        if name in task.action:
            with at(task.action[name].place):
                _check_within(field, role.action[name])
    return Role(
        refined(task.observation, role.observation) if task.observation else role.observation,
        {n: field for n, field in action.items() if task.action.get(n, Line()).value is None},
    )


def refined(lines: Mapping[str, Line], fields: Mapping[str, Field]) -> dict[str, Any]:
    """Those of the fields that have a line, in the order of the lines."""
    found: dict[str, Field] = {}
    for name, line in lines.items():
        with at(line.place):
            if isinstance(field := fields.get(name), Set):
                if line != Line():
                    raise InputError(f"it is a Set, which is taken whole: write {name} = {{}}")
                found[name] = field
            elif field is not None:
                found[name] = line.refine(field)
    return found


def _check_within(field: Column, limits: Column) -> None:
    (low, high), (least, most) = field.bounds, limits.bounds
    # Bounds kept as float32 differ a little from the decimals that were written for them.
    below = (low < least) & ~np.isclose(low, least, rtol=1e-6, atol=0)
    above = (high > most) & ~np.isclose(high, most, rtol=1e-6, atol=0)
    if (below | above).any():
        raise InputError(f"the source takes only {least.min():g} to {most.max():g}")
    fastest = getattr(limits, "rate", None)
    if fastest is not None and np.any(np.greater(getattr(field, "rate", 0), fastest)):
        raise InputError(f"the source allows a rate of at most {np.min(fastest):g}")


def _sample_time(given: SampleTime | None, source: Spec) -> SampleTime | None:
    own = source.sample_time
    if given is None or given == own:
        return own
    if not source.simultaneous and source.agent_count != 1:
        raise InputError("sample_time needs a source whose agents all decide at once")
    if own and not (own.seconds and math.isclose(own.seconds, given.seconds or 0)):
        raise InputError(f"sample_time is {given}, but the source's is {own}; leave it out")
    if any(role.rate_limited for role in source.roles.values()):
        raise InputError("sample_time would change the unit of the source's rate limits")
    return given


def _check_names(table: str, names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise unknown(f"{table} field", name, known)
