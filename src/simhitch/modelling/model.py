"""`Model`: the shortest way to write a new simulator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import InputError, Limit, unknown
from simhitch.modelling.declarations import Declaration, declared
from simhitch.modelling.values import at, constant


class Configurable:
    """Any public class attribute that is not a field or a method is an option."""

    def __init__(self, **options: Any) -> None:
        parameters = declared(type(self), "uncertain")
        known = [
            name
            for name in dir(self)
            if not name.startswith("_")
            and not isinstance(value := getattr(type(self), name, None), Declaration | property)
            and not (callable(value) or isinstance(value, Limit))
        ]
        for name, value in options.items():
            if name in parameters:
                with at(name):
                    value = constant(parameters[name], value)[()]
                self._simhitch_fixed = (*getattr(self, "_simhitch_fixed", ()), name)
            elif name not in known:
                raise unknown("option", name, [*known, *parameters])
            setattr(self, name, value)


class Model(Configurable, ABC):
    """One world with one controller, written as plain attributes.

    Declare them with `observed`, `control`, `state`, `uncertain` and `metric`. Any other public
    class attribute is an option. Draw random numbers from `rng`. Write either `advance`, or
    `derivatives(self)`, which returns a dict of the states' rates of change.

    The class keyword `tolerance` is the relative error allowed in each step of the integrator. With
    `batched=True`, every attribute is an array that has the worlds on its first axis.
    """

    horizon: int | None = None
    """The number of steps after which an episode is cut off."""

    # Named so that they cannot be a model's own.
    _simhitch_batched = False
    _simhitch_tolerance = 1e-6

    def __init_subclass__(
        cls, *, batched: bool | None = None, tolerance: float | None = None, **others: Any
    ) -> None:
        super().__init_subclass__(**others)
        if batched is not None:
            cls._simhitch_batched = batched
        if tolerance is not None:
            if not (isinstance(tolerance, float) and 1e-12 <= tolerance <= 0.1):
                raise InputError(f"tolerance must be from 1e-12 to 0.1, not {tolerance!r}")
            cls._simhitch_tolerance = tolerance

    @abstractmethod
    def start(self, rng: np.random.Generator) -> None:
        """Set the state at the start of an episode."""

    def advance(self, rng: np.random.Generator) -> None:
        """Move one step on, under the controls that have just been set."""

    def reward(self) -> Any:
        """What the step that has just been made earned. Left out, it is the tracking reward."""
        return 0.0

    def terminated(self) -> Any:
        """Whether the episode is over for good: a failure, or a goal reached."""
        return False

    def allowed(self) -> Mapping[str, Any]:
        """For Choice controls, by name: whether each alternative may be taken now."""
        return {}
