"""Runs a `Model` whose methods take arrays over all worlds."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Choice,
    Frame,
    InputError,
    Rows,
    Set,
    SimhitchError,
    Simulator,
    SimulatorError,
    Values,
    take,
)
from simhitch.contract.errors import say_mended
from simhitch.loading.user_code import describe
from simhitch.modelling import starting
from simhitch.modelling.batch_random import BatchGenerator
from simhitch.modelling.equations import Equations
from simhitch.modelling.layout import layout_of
from simhitch.modelling.model import Model
from simhitch.modelling.per_world import PerWorld
from simhitch.stepping.worlds import world_states


def open_batched(model: Model, *, worlds: int) -> Simulator:
    return layout_of(type(model)).problem(model).posed_on(BatchedPlant(model, worlds))


class BatchedPlant(Simulator):
    """Keeps each attribute that the model's methods set in an array with a row for each world.

    A call runs on a shallow copy of the model that has the rows of the worlds concerned.
    """

    def __init__(self, model: Model, worlds: int) -> None:
        self._layout = layout = layout_of(type(model))
        self.spec, self.worlds = layout.spec(model), worlds
        self._fields: dict[str, Any] = {n: each.field for n, each in layout.declarations.items()}
        for name, field in self._fields.items():
            if isinstance(field, Set):
                raise InputError(f"{self.spec.name}.{name}: a batched model cannot have a Set")
        self._model = model
        self._equations = Equations(layout, model, worlds) if layout.is_integrated else None
        self._kept = PerWorld(worlds, {})
        self._seeds, self._steps = np.zeros(worlds, np.int64), np.zeros(worlds, np.int64)
        self._sets_outputs = False
        """Whether `derivatives` sets attributes, which must then be those of the final states."""
        self._unread: set[str] = set()
        self._examined: set[str] = set()

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        self._seeds[worlds], self._steps[worlds] = seeds, 0
        parameters = {n: v for n, v in vars(self._model).items() if n in self._layout.uncertain}
        given = {**self._layout.at_rest, **parameters}
        view = self._view(
            {name: self._rows(name, each, len(worlds)) for name, each in given.items()}
        )
        fixed = {name: np.array(each) for name, each in (start or {}).items()}
        unread = _called("start", starting.start, view, self._layout, fixed, self._rng(worlds))
        if self._equations:
            self._equations.begin(worlds)
        else:
            self._unread |= unread - self._examined
        self._keep(view, worlds)
        return self._frame(view, worlds, np.zeros(len(worlds)), np.zeros(len(worlds), np.int8))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        worlds, count = actions[AGENT].world, len(actions[AGENT].world)
        values = self._kept.take(worlds)
        values |= {name: np.array(each) for name, each in actions[AGENT].values.items()}
        view = self._view(values)
        self._steps[worlds] += 1
        if self._equations:
            vars(view).update(self._integrated(self._equations, values, worlds))
            if self._sets_outputs:
                _called("derivatives", view.derivatives)
        else:
            self._advance(view, worlds)
            self._keep(view, worlds)  # which gives a row for each world to what has none
        reward = _per_world("reward", _called("reward", view.reward), count, ())
        is_over = _per_world("terminated", _called("terminated", view.terminated), count, ())
        self._keep(view, worlds)
        cut = np.where(self._steps[worlds] == self.spec.horizon, TRUNCATED, DECIDING)
        return self._frame(view, worlds, reward, np.where(is_over, TERMINATED, cut).astype(np.int8))

    def _advance(self, view: Any, worlds: Array) -> None:
        if not self._unread:
            _called("advance", view.advance, self._rng(worlds))
            return
        names, self._unread = self._unread, set()
        self._examined |= names
        with starting.noting_overwrites(view, names) as overwritten:
            _called("advance", view.advance, self._rng(worlds))
        for name in overwritten:
            say_mended(f"{self.spec.name}: {starting.NO_EFFECT.format(name)}")

    def _integrated(self, equations: Equations, values: Values, worlds: Array) -> Values:
        def rates(rows: Array) -> Callable[[Values], Values]:
            view = self._view(values if len(rows) == len(worlds) else take(values, rows))

            def of_states(states: Values) -> Values:
                vars(view).update({name: each.copy("K") for name, each in states.items()})
                return {
                    name: _per_world(f"derivative of {name}", each, len(rows), fields[name].shape)
                    for name, each in equations.checked(
                        _called("derivatives", view.derivatives)
                    ).items()
                }

            return of_states

        fields = equations.fields(lambda: self._first_derivatives(values))
        return equations.advance(rates, worlds, values)

    def _first_derivatives(self, values: Values) -> Any:
        view = self._view(values)
        before = dict(vars(view))
        rates = _called("derivatives", view.derivatives)
        self._sets_outputs = any(each is not before.get(n) for n, each in vars(view).items())
        return rates

    def _view(self, values: Values) -> Any:
        view = object.__new__(type(self._model))
        vars(view).update(vars(self._model), **values)
        return view

    def _rng(self, worlds: Array) -> BatchGenerator:
        return BatchGenerator(self._seeds[worlds], self._steps[worlds])

    def _rows(self, name: str, value: Any, count: int) -> Array:
        """An attribute's value as an array with a row for each world."""
        if name in self._fields:
            return _per_world(name, value, count, self._fields[name].shape)
        array = np.asarray(value)
        if array.dtype.kind not in "fiub" or array.shape[:1] not in ((), (count,)):
            raise SimulatorError(
                f"is {reprlib.repr(value)}, but what a batched model's methods set must be a number"
                " or have a row for each world; set constants in the class, or in __init__",
                field=name,
            )
        return array if array.ndim else np.full(count, array)

    def _keep(self, view: Any, worlds: Array) -> None:
        """Stores what the methods have set, and gives each its rows in the view too."""
        constants, attributes, kept = vars(self._model), vars(view), self._kept.arrays
        for name, value in attributes.items():
            if name in constants and value is constants[name] and name not in kept:
                continue
            rows = attributes[name] = self._rows(name, value, len(worlds))
            if name not in kept:
                self._kept.add(name, rows.shape[1:], rows.dtype)
                if isinstance(constant := getattr(self._model, name, None), int | float):
                    kept[name] = kept[name] + constant  # for the worlds that have not set it
            if (shape := kept[name].shape[1:]) != rows.shape[1:]:
                cause = f"has changed its shape in each world from {shape} to {rows.shape[1:]}"
                raise SimulatorError(cause, field=name)
            if rows.dtype != kept[name].dtype:
                kept[name] = kept[name].astype(np.result_type(rows, kept[name]), copy=False)
            self._kept.put(name, worlds, rows)

    def _frame(self, view: Any, worlds: Array, reward: Array, status: Array) -> Frame:
        count, role = len(worlds), self.spec.roles[AGENT]
        outputs = _called("a property", self._layout.read, view)
        observation = {
            n: _per_world(n, outputs[n], count, f.shape) for n, f in role.columns.items()
        }
        allowed = {
            name: _per_world(f"mask of {name}", mask, count, (field.alternatives,))
            if isinstance(field := role.action.get(name), Choice)
            else mask
            for name, mask in _called("allowed", view.allowed).items()
        }
        rows = Rows(worlds, np.zeros(count, np.int64), status, reward, observation, allowed)
        metrics = {name: getattr(view, name) for name in self.spec.metrics}
        time = self._steps[worlds].astype(float)
        return Frame({AGENT: rows}, worlds, world_states(status != DECIDING), time, metrics)


def _per_world(name: str, value: Any, count: int, shape: tuple[int, ...]) -> Array:
    """From one value for all worlds, an array with the worlds first, or a list of the entries."""
    if shape and isinstance(value, list | tuple) and len(value) == shape[0]:
        due = count, *shape[1:]
        entries = [
            each if getattr(each, "shape", 0) == due else _per_world(name, each, count, shape[1:])
            for each in value
        ]
        value = np.array(entries).swapaxes(0, 1)
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise SimulatorError(f"is {reprlib.repr(value)}, where numbers are due", field=name)
    if array.shape == (count, *shape):
        return array
    if array.shape not in ((), shape):
        cause = f"has shape {array.shape}, but must have {(count, *shape)}, with the worlds first"
        raise SimulatorError(cause, field=name)
    return np.full((count, *shape), array)


def _called(method: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except SimhitchError:
        raise
    except Exception as error:
        called = method if " " in method else f"{method}()"
        raise SimulatorError(f"{called} raised {describe(error)}") from error
