"""What a task asks of an outside model, which offers only the variables that are asked for."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from simhitch.contract import InputError, Reference, SampleTime
from simhitch.sources.outside import Entry, Outline, Selection, Variable
from simhitch.sources.registry import feature
from simhitch.tasks.entries import Line
from simhitch.tasks.file import Task

_UNKNOWN = Outline("", {}, {}, {}, {})


def is_outside_model(source: str) -> bool:
    """Whether a source needs a task to complete it: an AnyLogic model or an FMU."""
    return feature(source, "outline") is not None


class Division(NamedTuple):
    task: Task
    """What is left for us to do."""
    options: dict[str, Any]
    """With which to open the model."""
    sample_time: SampleTime | None = None
    """Of the model's own clock."""


def divided(task: Task, source: str, options: Mapping[str, Any]) -> Division:
    """Shares out the task between an outside model and us."""
    if task.reward is None and all(line.setpoint is None for line in task.observation.values()):
        raise InputError(
            'this model has no reward of its own; above the first [table], add reward = "FIELD"'
            ' or reward = "reward.py:reward", or give an observed field a setpoint'
        )
    is_fmu = source.lower().endswith(".fmu")
    # Any other model must be started for its outline, and has no brackets in its names.
    outline = feature(source, "outline")(source, options) if is_fmu or task.signals else _UNKNOWN
    step, clock = _step(task.sample_time, options, outline) if is_fmu else ({}, None)
    task = _with_usual_fields(task.for_actions(outline.action), outline)
    left = dataclasses.replace(
        task, action=_unheld(task.action, outline.action), start=_unheld(task.start, outline.start)
    )
    return Division(left, {**options, **step, "selection": _selection(task, outline)}, clock)


def _step(
    given: SampleTime | None, options: Mapping[str, Any], outline: Outline
) -> tuple[dict[str, float], SampleTime | None]:
    """An FMU's step size is the sample time: in seconds, unless both are given."""
    step = options.get("step_size")
    if given is None:
        step = step or outline.options["step_size"]
        return {}, SampleTime(step) if step else None
    if step and math.isclose(step, given.value):
        return {}, given
    if given.seconds is None:
        raise InputError(
            f"sample_time is in {given.unit!r}, so set step_size = {given.value:g} too"
        )
    if step and not math.isclose(step, given.seconds):
        raise InputError(f"sample_time is {given}, but step_size is {step:g}; leave one out")
    return {"step_size": given.seconds}, SampleTime(given.seconds)


def _with_usual_fields(task: Task, outline: Outline) -> Task:
    """A table that is left out stands for these, whatever else the task reads or drives."""

    def usual(variables: Mapping[str, Variable], but: Collection[str]) -> dict[str, Line]:
        names = (name for name, each in variables.items() if each.usual and each.field)
        return {name: Line() for name in names if name not in but}

    return dataclasses.replace(
        task,
        observation=task.observation or usual(outline.observation, task.state),
        action=task.action or usual(outline.action, _entries(task.signals, outline.action)),
    )


def _selection(task: Task, outline: Outline) -> Selection:
    signals = task.signals
    read = {n: e for n, e in {**task.observation, **task.state}.items() if n not in signals}
    driving = {name: e for name, e in signals.items() if e.of or name in outline.action}
    driven = _entries(driving, outline.action)
    limited = [Reference.parse(e.of, outline.observation).name for e in task.limits.values()]
    return Selection(
        _entries(read, outline.observation),
        _entries({**task.action, **driving}, outline.action),
        {name: Entry() for name in driven if name in outline.start}
        | _entries({**task.start, **task.uncertain}, outline.start),
        task.metrics,
        [*task.names_read, *limited],
        task.horizon,
        terminates=task.terminated is not None,
    )


def _entries(lines: Mapping[str, Line], names: Collection[str]) -> dict[str, Entry]:
    """By the model's own names. What is said of a part is not said of the whole."""
    entries: dict[str, Entry] = {}
    for name, line in lines.items():
        if (reference := _reference(name, line, names)).index:
            entries.setdefault(reference.name, Entry())
        else:
            entries[reference.name] = line
    return entries


def _unheld(lines: Mapping[str, Line], names: Collection[str]) -> dict[str, Line]:
    """The model holds whole variables at their values itself, since those need not be numbers."""
    return {
        name: line
        for name, line in lines.items()
        if line.value is None or _reference(name, line, names).index
    }


def _reference(name: str, line: Line, names: Collection[str]) -> Reference:
    return Reference.parse(line.of, names) if line.of else Reference(name)
