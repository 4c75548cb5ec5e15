"""A model's `derivatives`, between named arrays and the integrator's one table."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from simhitch.contract import Array, Real, SimulatorError, Values, unknown
from simhitch.encoding.codec import spans
from simhitch.modelling.integration import MOST_ATTEMPTS, Bounds, Integrator, Slope
from simhitch.modelling.layout import Layout
from simhitch.modelling.model import Model

Rates: TypeAlias = Callable[[Array], Callable[[Values], Values]]
"""From the places of some worlds, their rates as a function of their states. Worlds come first."""


class Equations:
    def __init__(self, layout: Layout, model: Model, worlds: int) -> None:
        sample_time = layout.sample_time(model)
        assert sample_time is not None
        self._dt = sample_time.value
        self._layout = layout
        self._integrator = Integrator(worlds, model._simhitch_tolerance)
        self._fields: dict[str, Real] = {}
        self.trouble: dict[int, str] = {}
        """By world, why `derivatives()` last had no value in this step."""

    @property
    def count(self) -> int:
        """Of named states."""
        return len(self._fields)

    def begin(self, worlds: Array) -> None:
        self._integrator.begin(worlds)

    def fields(self, derivatives: Callable[[], Any]) -> Mapping[str, Real]:
        """The states, which the first call of `derivatives` shows."""
        if not self._fields:
            self._lay_out(self._states_of(derivatives()))
        return self._fields

    def checked(self, rates: Any) -> Mapping[str, Any]:
        if not isinstance(rates, dict) or rates.keys() != self._fields.keys():
            raise SimulatorError(f"derivatives() must always give {', '.join(self._fields)}")
        return rates

    def advance(self, rates: Rates, worlds: Array, states: Values) -> Values:
        """The states one sample time later."""

        def slope(rows: Array) -> Slope:
            of_states = rates(rows)
            return lambda table: self._table(of_states(self._named(table)))

        def integrated(rows: Array, before: Array, bounds: Bounds | None) -> tuple[Array, Array]:
            table, failed = self._integrator.advance(
                lambda places: slope(rows[places]),
                *(worlds[rows], before, self._dt, self._floor, bounds),
            )
            return table, rows[failed]

        self.trouble.clear()
        before = self._table(states)
        after, failed = integrated(np.arange(len(worlds)), before, self._clipped)
        if len(failed):
            # The equations may have no value beyond a bound, as for the root of an empty tank.
            after[:, failed], stuck = integrated(failed, before[:, failed], self._bounds)
            if len(stuck):
                raise self._failure(slope(stuck[:1]), after[:, stuck[:1]], int(worlds[stuck[0]]))
        return self._named(after)

    def _states_of(self, rates: Any) -> dict[str, Real]:
        if not isinstance(rates, dict) or not rates:
            raise SimulatorError(
                'derivatives() must return a dict such as {"level": rate}, not '
                + reprlib.repr(rates)
            )
        known = {**self._layout.states, **self._layout.metrics}
        reals = {name: each for name, each in known.items() if isinstance(each, Real)}
        for name in (each for each in rates if each not in reals):
            raise SimulatorError(
                f"derivatives() gives an {unknown('state', name, reals)} (a state is a real number"
                " declared with state(), observed() or metric(), with neither `of` nor a signal)"
            )
        return {name: reals[name] for name in rates}

    def _lay_out(self, fields: dict[str, Real]) -> None:
        def column(values: Mapping[str, Any]) -> Array:
            parts = [np.broadcast_to(values[name], f.shape).ravel() for name, f in fields.items()]
            return np.concatenate(parts, dtype=float)[:, None]

        self._fields, self._spans = fields, spans(fields)
        self._floor = column({name: _floor(each) for name, each in fields.items()})
        low = column({name: each.low for name, each in fields.items()})
        high = column({name: each.high for name, each in fields.items()})
        self._bounds = Bounds(low, high)
        clip = column({name: self._layout.declarations[name].clip for name in fields}) != 0
        clipped = Bounds(np.where(clip, low, -np.inf), np.where(clip, high, np.inf))
        self._clipped = clipped if clip.any() else None

    def _table(self, values: Values) -> Array:
        parts = [values[name].reshape(len(values[name]), -1).T for name in self._fields]
        return np.concatenate(parts, dtype=float)

    def _named(self, table: Array) -> dict[str, Array]:
        return {
            name: table[span].T.reshape(-1, *self._fields[name].shape)
            for name, span in self._spans.items()
        }

    def _failure(self, slope: Slope, stuck: Array, world: int) -> SimulatorError:
        with np.errstate(all="ignore"):
            states, rates = (
                ", ".join(f"{n} = {np.array2string(v[0], precision=4)}" for n, v in each.items())
                for each in (self._named(stuck), self._named(slope(stuck)))
            )
        advice = self.trouble.get(world) or (
            f"they are not finite there or just beyond, or need over {MOST_ATTEMPTS:,} steps;"
            " smooth any switch in them, as with tanh, or shorten the sample time"
        )
        cause = f"derivatives() cannot be integrated past {states}, where the rates are {rates}"
        return SimulatorError(f"{cause}: {advice}", world=world)


def _floor(field: Real) -> Array:
    """The size below which a state's error is no longer relative.

    Bounds may be far wider than the state ever is, so they do not raise it above 1.
    """
    if field.scale is not None:
        return np.asarray(np.multiply(0.1, field.scale))
    low, high = field.bounds
    width = high / 2 - low / 2
    return np.where((width > 0) & np.isfinite(width), np.minimum(0.1 * width, 1), 1e-3)
