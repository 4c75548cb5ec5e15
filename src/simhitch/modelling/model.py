"""`Model`: the shortest way to write a new simulator."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.contract import (
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Choice,
    Column,
    Field,
    Real,
    Set,
    SimulatorError,
    Spec,
    unknown,
)
from simhitch.encoding.codec import declared_scaling
from simhitch.stepping.worlds import Record, Report, SingleAgentWorld


@dataclass(frozen=True)
class Declaration:
    purpose: str
    field: Field


def observed(*bounds: Any, **details: Any) -> Any:
    """Declares an attribute that the controller sees. Takes a field, or the arguments of `Real`."""
    return _declare("observation", bounds, details)


def control(*bounds: Any, **details: Any) -> Any:
    """Declares an attribute that the controller sets before each `advance`."""
    return _declare("action", bounds, details)


def metric(*bounds: Any, **details: Any) -> Any:
    """Declares a number, starting at 0, whose last value in each episode is reported."""
    return _declare("metric", bounds, details)


def _declare(purpose: str, bounds: tuple[Any, ...], details: dict[str, Any]) -> Declaration:
    is_field = len(bounds) == 1 and isinstance(bounds[0], Field)
    return Declaration(purpose, bounds[0] if is_field else Real(*bounds, **details))


def declared(owner: type, purpose: str) -> dict[str, Any]:
    """A class's fields of one purpose, in the order written, those of its bases first."""
    attributes = {name: each for cls in reversed(owner.__mro__) for name, each in vars(cls).items()}
    return {
        name: each.field
        for name, each in attributes.items()
        if isinstance(each, Declaration) and each.purpose == purpose
    }


def at_rest(fields: Mapping[str, Column]) -> dict[str, Any]:
    """What each control reads as before any action: its typical value, or its first alternative."""
    scaling = declared_scaling(fields)
    return {
        name: (field.bounds[0] if isinstance(field, Choice) else scaling[name].center)[()]
        for name, field in fields.items()
    }


class Configurable:
    """Any public class attribute that is not a field or a method is an option."""

    def __init__(self, **options: Any) -> None:
        known = [
            name
            for name in dir(self)
            if not name.startswith("_")
            and not isinstance(value := getattr(type(self), name, None), Declaration | property)
            and not callable(value)
        ]
        for name, value in options.items():
            if name not in known:
                raise unknown("option", name, known)
            setattr(self, name, value)


class Model(Configurable, ABC):
    """One world with one controller, written as plain attributes.

    Declare fields with `observed`, `control` and `metric`. Any other public class attribute is an
    option, and any observed field can be fixed as a start. Draw random numbers from `rng`.
    """

    horizon: int | None = None
    """The number of steps after which an episode is cut off."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> None:
        """Set the state at the start of an episode."""

    @abstractmethod
    def advance(self, rng: np.random.Generator) -> None:
        """Move one step on, under the controls that have just been set."""

    @abstractmethod
    def reward(self) -> float:
        """What the step that has just been made earned."""

    def terminated(self) -> bool:
        """Whether the episode is over for good: a failure, or a goal reached."""
        return False

    def allowed(self) -> Record:
        """For Choice controls, by name: whether each alternative may be taken now."""
        return {}


class ModelWorld(SingleAgentWorld):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._observed = declared(type(model), "observation")
        self._controls = declared(type(model), "action")
        self.spec = Spec.single(
            type(model).__name__,
            self._observed,
            self._controls,
            start={name: f for name, f in self._observed.items() if not isinstance(f, Set)},
            metrics=declared(type(model), "metric"),
            horizon=model.horizon,
            batch=32,
        )
        self._at_rest = at_rest(self._controls) | dict.fromkeys(self.spec.metrics, 0.0)

    def reset(self, seed: int, start: Record) -> Report:
        self._rng = np.random.default_rng(seed)
        self._steps = 0
        self._set(copy.deepcopy(self._at_rest))
        self._model.start(self._rng)
        self._set(start)
        return self._report(0.0, DECIDING)

    def step(self, action: Record) -> Report:
        self._set(action)
        self._model.advance(self._rng)
        self._steps += 1
        reward = self._model.reward()
        if self._model.terminated():
            return self._report(reward, TERMINATED)
        return self._report(reward, TRUNCATED if self._steps == self._model.horizon else DECIDING)

    def _set(self, values: Record) -> None:
        for name, value in values.items():
            setattr(self._model, name, value)

    def _report(self, reward: float, status: int) -> Report:
        observation = {name: getattr(self._model, name) for name in self._observed}
        for name, value in observation.items():
            if isinstance(value, Declaration):
                raise SimulatorError("is observed, but start() does not set it", field=name)
        metrics = {name: getattr(self._model, name) for name in self.spec.metrics}
        return Report(observation, reward, status, self._model.allowed(), metrics, self._steps)
