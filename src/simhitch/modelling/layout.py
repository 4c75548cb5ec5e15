"""Sorts a model's declarations into a plant, which its methods run, and the problem posed on it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import (
    Column,
    Field,
    InputError,
    Integer,
    Limit,
    Real,
    Reference,
    SampleTime,
    Set,
    SimulatorError,
    Spec,
    unknown,
)
from simhitch.loading.user_code import check_count
from simhitch.modelling.declarations import (
    Clock,
    Declaration,
    Measurement,
    attributes,
    declared,
    is_batched,
)
from simhitch.modelling.model import Model
from simhitch.modelling.problem import Problem
from simhitch.modelling.values import at, at_rest


class Layout:
    """Of one class. The fields are those of its plant."""

    def __init__(self, owner: type[Model]) -> None:
        self.owner = owner
        self.declarations: Mapping[str, Declaration] = attributes(owner, Declaration)
        self.signals = {n: each.signal for n, each in self.declarations.items() if each.signal}
        self.measures = {name: each.of for name, each in attributes(owner, Measurement).items()}
        self.limits: Mapping[str, Limit] = attributes(owner, Limit)
        self.uncertain: Mapping[str, Column] = declared(owner, "uncertain")
        self.metrics: Mapping[str, Column] = declared(owner, "metric")
        self.observed: Mapping[str, Field] = declared(owner, "observation")
        self.hidden: dict[str, Column] = declared(owner, "state")
        self.controls: Mapping[str, Column] = declared(owner, "action")
        self.is_integrated = owner.advance is Model.advance
        """With an `advance` of its own, a model may use the name `derivatives` as it likes."""
        self._check()
        self.hidden |= self._only_limited()

        quantities: dict[str, Any] = {**self.observed, **self.hidden}
        self.inputs: Mapping[str, Column] = {name: quantities[name] for name in self.signals}
        self.outputs: Mapping[str, Field] = {
            name: without_named_setpoint(each) if self.signals else each
            for name, each in quantities.items()
            if name not in self.signals
        }
        self.states: Mapping[str, Column] = {
            name: each
            for name, each in quantities.items()
            if name in self.declarations.keys() - {*self.signals, *self.measures, *self.metrics}
            and not isinstance(each, Set)
        }
        """What `start()` sets, and a caller may fix."""
        self.at_rest = at_rest(self.controls) | dict.fromkeys(self.metrics, 0.0)

    def spec(self, model: Any) -> Spec:
        return Spec.single(
            self.owner.__name__,
            self.outputs,
            {**self.controls, **self.inputs},
            start={**self.states, **self._drawn(model), **self.inputs},
            metrics=self.metrics,
            horizon=None if model.horizon is None else check_count("horizon", model.horizon),
            batch=1024 if is_batched(self.owner) else 32,
        )

    def read(self, model: Any) -> dict[str, Any]:
        """The plant's outputs."""
        values = {name: getattr(model, name) for name in self.outputs}
        for value in values.values():
            if isinstance(value, Declaration):
                kind = "is observed" if value.purpose == "observation" else "is a state"
                raise SimulatorError(f"{kind}, but start() does not set it", field=value.name)
        return values

    def problem(self, model: Any) -> Problem:
        return Problem(
            self.observed,
            self.hidden,
            self._drawn(model),
            {n: each.sensor for n, each in self.declarations.items() if not each.sensor.is_ideal},
            self.signals,
            self.limits,
            self.sample_time(model),
            self.owner.reward is Model.reward,
            {name: of for name, of in self.measures.items() if name in self.observed},
        )

    def sample_time(self, model: Any) -> SampleTime | None:
        """As declared, or as an option has changed it."""
        clocks = attributes(self.owner, Clock)
        if len(clocks) > 1:
            raise InputError(f"{' and '.join(clocks)} are both sample times; keep one")
        for name, clock in clocks.items():
            with at(name):
                return SampleTime(getattr(model, name), clock.sample_time.unit)
        return None

    def _drawn(self, model: Any) -> dict[str, Column]:
        fixed = getattr(model, "_simhitch_fixed", ())
        return {name: each for name, each in self.uncertain.items() if name not in fixed}

    def _check(self) -> None:
        if self.is_integrated and not callable(getattr(self.owner, "derivatives", None)):
            raise InputError(f"{self.owner.__name__} needs a method advance() or derivatives()")
        if self.is_integrated and not attributes(self.owner, Clock):
            raise InputError(
                f"{self.owner.__name__} has derivatives(), so it needs a line such as"
                ' dt = sample_time(1, "s")'
            )
        for name, each in self.declarations.items():
            with at(f"{self.owner.__name__}.{name}"):
                check_purpose(each.purpose, each.field)
                each.sensor.check(each.field)
                if isinstance(each, Measurement):
                    self._check_measurement(each)

    def _check_measurement(self, each: Measurement) -> None:
        reference = each.reference
        if reference.name == each.name:
            raise InputError("it cannot be measured from itself; leave out `of`")
        if (whole := self._attribute(reference.name)) and not isinstance(each.field, Set):
            shape = reference.elements(whole.shape).shape
            if shape != each.field.shape:
                raise InputError(
                    f"{each.of!r} has shape {shape}; give it shape={shape}, or name one entry"
                )

    def _only_limited(self) -> dict[str, Column]:
        """Metrics and undeclared attributes that have a limit, and so must be reported."""
        found: dict[str, Column] = {}
        for name, limit in self.limits.items():
            limited = Reference.parse(limit.of).name
            with at(f"{self.owner.__name__}.{name}"):
                field = self._attribute(limited)
            if field is None or limited in self.metrics:
                found[limited] = field or Real()
        return found

    def _attribute(self, name: str) -> Column | None:
        """The field of that name. None for a property or a private attribute."""
        if name in self.declarations:
            field = self.declarations[name].field
            return None if isinstance(field, Set) else field
        properties = attributes(self.owner, property)
        if name not in properties and not name.startswith("_"):
            raise unknown("attribute", name, [*self.declarations, *properties])
        return None


layout_of = functools.lru_cache(maxsize=16)(Layout)


def check_purpose(purpose: str, field: Field) -> None:
    """Refuses what has no meaning for a field of that purpose."""
    if getattr(field, "rate", None) is not None and purpose != "action":
        raise InputError("only a control has a rate limit")
    if isinstance(getattr(field, "setpoint", None), str) and purpose != "observation":
        raise InputError("only an observed field has a set point; observe it, as in of='h[0]'")
    if purpose == "uncertain" and (isinstance(field, Set) or not np.isfinite(field.bounds).all()):
        raise InputError("an uncertain parameter needs a low and a high to be drawn between")


def without_named_setpoint(field: Field) -> Field:
    """As a plant has it, which does not report the signal that is named."""
    if isinstance(field, Real | Integer) and isinstance(field.setpoint, str):
        return dataclasses.replace(field, setpoint=None)
    return field
