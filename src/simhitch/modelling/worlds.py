"""Runs a `Model` that has an object for each world."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Frame,
    Real,
    Simulator,
    SimulatorError,
    Values,
)
from simhitch.encoding.checks import checked
from simhitch.loading.user_code import describe
from simhitch.modelling import starting
from simhitch.modelling.equations import Equations
from simhitch.modelling.layout import layout_of
from simhitch.modelling.model import Model
from simhitch.stepping.worlds import Record, SingleAgentWorld, TimeStep, Worlds


def _run(members: Sequence["ModelWorld"]) -> Simulator:
    model, layout = members[0].model, members[0].layout
    plant = IntegratedWorlds(members) if layout.is_integrated else Worlds(members)
    return layout.problem(model).posed_on(plant)


class ModelWorld(SingleAgentWorld):
    """The plant alone. Its runner integrates it, and poses the problem."""

    runner: ClassVar[Any] = staticmethod(_run)

    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout = layout_of(type(model))
        self.spec = self.layout.spec(model)
        self._examined: set[str] = set()
        self._unread: set[str] = set()
        """Fixed starts that may have no effect, until the first step shows it."""

    def reset(self, seed: int, start: Record) -> TimeStep:
        self._rng = np.random.default_rng(seed)
        self._steps = 0
        self.set(copy.deepcopy(self.layout.at_rest))
        unread = starting.start(self.model, self.layout, start, self._rng)
        if self.layout.is_integrated:  # whose states are arrays from then on
            states = {name: getattr(self.model, name) for name in self.layout.states}
            self.set(
                {name: np.array(e) for name, e in states.items() if isinstance(e, list | tuple)}
            )
        else:
            self._unread = unread - self._examined
        return self._report(0.0, DECIDING)

    def step(self, action: Record) -> TimeStep:
        self.set(action)
        if self._unread:
            self._advance_and_examine_starts()
        else:
            self.model.advance(self._rng)
        self._steps += 1
        reward = self.model.reward()
        if self.model.terminated():
            return self._report(reward, TERMINATED)
        return self._report(reward, TRUNCATED if self._steps == self.model.horizon else DECIDING)

    def set(self, values: Record) -> None:
        for name, value in values.items():
            setattr(self.model, name, value)

    def _advance_and_examine_starts(self) -> None:
        names, self._unread = self._unread, set()
        self._examined |= names
        with starting.noting_overwrites(self.model, names) as overwritten:
            self.model.advance(self._rng)
        for name in overwritten:
            self.mended(starting.NO_EFFECT.format(name))

    def _report(self, reward: float, status: int) -> TimeStep:
        observation = self.layout.read(self.model)
        metrics = {name: getattr(self.model, name) for name in self.spec.metrics}
        return TimeStep(observation, reward, status, self.model.allowed(), metrics, self._steps)


class IntegratedWorlds(Worlds):
    """Integrates all worlds together, which shares out the integrator's own cost."""

    def __init__(self, members: Sequence[ModelWorld]) -> None:
        super().__init__(members)
        self._models: list[Any] = [member.model for member in members]
        self._equations = Equations(members[0].layout, members[0].model, self.worlds)

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        self._equations.begin(worlds)
        return super().reset(worlds, seeds, start)

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        worlds = actions[AGENT].world
        models = [self._models[world] for world in worlds.tolist()]
        _set_each(models, actions[AGENT].values)
        fields = self._equations.fields(lambda: self._first_derivatives(int(worlds[0])))
        before = {
            name: checked(name, field, [getattr(each, name) for each in models], worlds)
            for name, field in fields.items()
        }
        after = self._equations.advance(
            lambda rows: partial(self._rates, worlds[rows]), worlds, before
        )
        _set_each(models, after)
        return super().step(actions)

    def _first_derivatives(self, world: int) -> Any:
        try:
            return self._models[world].derivatives()
        except Exception as error:
            raise _raised(error, world) from error

    def _rates(self, worlds: Array, states: Values) -> Values:
        models = [self._models[world] for world in worlds.tolist()]
        for name, column in states.items():
            # NumPy's own numbers, whose roots are never complex.
            for model, value in zip(models, column.copy(), strict=True):
                setattr(model, name, value)
        rates: list[Any] = []
        for model in models:
            try:
                rates.append(model.derivatives())
            except Exception as error:
                failure = _raised(error, world := int(worlds[len(rates)]))
                # The integrator may try a state for which `math` has no answer.
                if not isinstance(error, ArithmeticError | ValueError):
                    raise failure from error
                self._equations.trouble[world] = failure.cause
                rates.append({name: each[0] * np.nan for name, each in states.items()})
        return {name: self._stacked(name, e.shape, rates, worlds) for name, e in states.items()}

    def _stacked(self, name: str, shape: tuple[int, ...], rates: list[Any], worlds: Array) -> Array:
        with suppress(LookupError, TypeError, ValueError):
            array = np.array([each[name] for each in rates], float)
            if array.shape == shape and set(map(len, rates)) == {self._equations.count}:
                return array
        entries = [self._equations.checked(each)[name] for each in rates]
        return checked(f"derivative of {name}", Real(shape=shape[1:]), entries, worlds)


def _set_each(models: Sequence[Model], values: Values) -> None:
    for name, column in values.items():
        cells = column.tolist() if column.ndim == 1 else column.copy()
        for model, cell in zip(models, cells, strict=True):
            setattr(model, name, cell)


def _raised(error: Exception, world: int) -> SimulatorError:
    return SimulatorError(f"derivatives() raised {describe(error)}", world=world)
