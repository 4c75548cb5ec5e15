"""Learns what a model offers: types from its schema, and lengths from a trial reset."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import Choice, Column, Integer, Real, SimulatorError
from simhitch.modelling.values import at
from simhitch.sources.anylogic.session import Session, Slot
from simhitch.sources.outside import Outline, Selection, Variable
from simhitch.stepping.worlds import Record


def describe_model(name: str, session: Session, selection: Selection | None) -> Outline:
    """With no `selection`, it finds out all that it can, and notes a trial that fails."""
    outline = Outline(
        name,
        _variables(session.observation),
        _variables(session.action),
        _variables(session.configuration),
        _metrics(session.outputs),
        options={"stop_time": session.stop_time},
        ends=math.isfinite(session.stop_time),
    )
    entries = selection.observation if selection else {}
    unmeasured = [
        name
        for name, each in outline.observation.items()
        if each.field and each.axes
        if not entries or (name in entries and entries[name].shape is None)
    ]
    if selection and not unmeasured:
        return outline
    try:
        seen = session.reset(0, _trial_configuration(outline, selection or Selection())).observation
    except SimulatorError as error:
        if entries:
            raise
        return dataclasses.replace(outline, trouble=f"The trial reset failed: {error}")
    measured = {name: _measured(outline.observation[name], seen[name]) for name in unmeasured}
    return dataclasses.replace(outline, observation={**outline.observation, **measured})


def statistics(output: Any) -> dict[str, float]:
    """The single numbers in a statistic, data set or histogram."""
    if not isinstance(output, dict):
        return {}
    return {
        key: float(value)
        for key, value in (output | output.get("statistics", {})).items()
        if isinstance(value, int | float) or value in ("NaN", "Infinity", "-Infinity")
    }


def _variables(slots: Mapping[str, Slot]) -> dict[str, Variable]:
    return {
        name: Variable(_element(slot), slot.axes if slot.kind else 0, slot.default, slot.declared)
        for name, slot in slots.items()
    }


def _element(slot: Slot) -> Column | None:
    fields: dict[type | None, Column] = {float: Real(), int: Integer(), bool: Choice(2)}
    return fields.get(slot.kind)


def _metrics(outputs: Mapping[str, Slot]) -> dict[str, Variable]:
    """Data sets and histograms are sent whole, so they are read only if a task names them."""
    metrics = {}
    for name, slot in outputs.items():
        field = Real(unit=slot.unit.lower())
        if slot.kind and not slot.axes:
            metrics[name] = Variable(field)
        for key in statistics(slot.default):
            is_usual = key == "mean" and slot.declared.upper().startswith("STATISTICS")
            metrics[f"{name}.{key}"] = Variable(field, usual=is_usual)
    return metrics


def _trial_configuration(outline: Outline, selection: Selection) -> Record:
    """The task's fixed starts, and the low end of each that it draws."""
    configuration = outline.fixed("start", selection.start)
    for name, entry in selection.start.items():
        with at(f"[start] {name}"):
            if entry.value is None and entry.low is not None:
                field = entry.refine(outline.start[name].completed(entry))
                configuration[name] = field.bounds[0].astype(field.dtype).tolist()
    return configuration


def _measured(variable: Variable, value: Any) -> Variable:
    if value is None or value == []:
        return dataclasses.replace(variable, note=f"{variable.note}, empty after a reset")
    try:
        shape = np.array(value, float).shape
    except (TypeError, ValueError):
        return Variable(None, note=f"{variable.note}, not a block of numbers")
    assert variable.field is not None
    field = dataclasses.replace(variable.field, shape=shape)
    return dataclasses.replace(variable, field=field, axes=0)
