"""One role's PID loops, in the standard form that is typed into a PLC."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    Column,
    InputError,
    Real,
    Reference,
    Role,
    SampleTime,
    Set,
    Values,
)
from simhitch.encoding.codec import ActionCodec


@dataclass(frozen=True)
class PidLoop:
    """With the error e = set point - measurement y, in the fields' own units:

        output = bias + gain (e + ∫e dt / integral_time - derivative_time dy/dt)
                 + Σ feedforward[x] (x - nominal[x])

    dy/dt is taken after a first-order filter. A name is of one number: "flow", or "level[0]".
    """

    measured: str
    manipulated: str
    gain: float
    """Negative where more output lowers the measurement."""
    bias: float
    integral_time: float = math.inf
    derivative_time: float = 0.0
    filter_time: float = 0.0
    feedforward: Mapping[str, float] = field(default_factory=dict)
    initial_output: float = 0.0
    """What a rate limit takes for the output before the first step."""

    def __post_init__(self) -> None:
        times = self.derivative_time, self.filter_time
        if not np.isfinite([self.gain, self.bias, *times, *self.feedforward.values()]).all():
            raise InputError(f"the numbers of the loop on {self.measured} must be finite")
        if not self.integral_time > 0 or min(times) < 0:
            raise InputError(
                f"the loop on {self.measured} needs an integral time above 0 (inf for none), and"
                " no negative time"
            )


class Entry(NamedTuple):
    """One number of a field."""

    field: str
    place: int
    """In the flattened field."""

    @classmethod
    def find(cls, name: str, fields: Mapping[str, Column], what: str) -> Self:
        reference = Reference.parse(name, fields)
        reference.field(fields, what)
        places = reference.elements(fields[reference.name].shape)
        if places.size != 1:
            raise InputError(f"{name!r} is {places.size} numbers; name one, as in '{name}[0]'")
        return cls(reference.name, int(places.item()))

    def of(self, column: Any, shape: tuple[int, ...]) -> float:
        """Its value in something that a field of this shape declares, such as a bound."""
        return float(np.broadcast_to(column, shape).flat[self.place])


class Wiring(NamedTuple):
    """A loop's names, resolved."""

    measured: Entry
    setpoint: Entry | float
    manipulated: Entry
    low: float
    high: float
    most_move: float
    """In one step."""
    feedforward: Sequence[tuple[Entry, float, float]]
    """Each with its gain and its nominal value."""

    def error(self, observation: Values) -> Array:
        setpoint = self.setpoint
        wanted = _read(observation, setpoint) if isinstance(setpoint, Entry) else setpoint
        return wanted - _read(observation, self.measured)

    def fed(self, observation: Values) -> Array | float:
        """What feed-forward adds to the output."""
        return sum(
            gain * (_read(observation, x) - nominal) for x, gain, nominal in self.feedforward
        )


class Pid:
    """Each action that no loop manipulates stays at its `fixed` value, so with no loops this is a
    constant. A whole number is rounded, and a Choice is the nearest alternative that is allowed.

    An agent's state is one row of float32, and all zeros at the start of an episode. It holds a 1
    once the episode has begun; and then for each loop its integral term, its filtered measurement
    and its last output.
    """

    def __init__(
        self,
        role: Role,
        fixed: Values,
        loops: Sequence[PidLoop] = (),
        nominal: Mapping[str, float] | None = None,
        sample_time: SampleTime | None = None,
    ) -> None:
        self.role = role
        self.fixed = {
            name: np.clip(np.reshape(fixed[name], each.shape), *each.bounds, dtype=float)
            for name, each in role.action.items()
        }
        self.loops = tuple(loops)
        self.nominal = dict(nominal or {})
        self.sample_time = sample_time
        self.dt = sample_time.value if sample_time else 1.0
        self.wiring = [self._wire(each) for each in self.loops]
        if len({each.manipulated for each in self.wiring}) < len(self.wiring):
            raise InputError("two loops manipulate the same action")
        self.state_size = 1 + 3 * len(self.loops) if self.loops else 0
        self.action_codec = ActionCodec(role.action, normalize=False)

    def act(self, observation: Values, allowed: Values) -> Values:
        """As at the first step of an episode."""
        rows = len(observation[next(iter(self.role.observation))])
        return self.step(observation, allowed, np.zeros((rows, self.state_size), np.float32))[0]

    def step(self, observation: Values, allowed: Values, state: Array) -> tuple[Values, Array]:
        """The actions, and the state after them."""
        rows, after = len(state), np.ones_like(state)
        flat = {
            name: np.full((rows, *each.shape), self.fixed[name]).reshape(rows, -1)
            for name, each in self.role.action.items()
        }
        for number, (loop, wiring) in enumerate(zip(self.loops, self.wiring, strict=True)):
            own = slice(1 + 3 * number, 4 + 3 * number)
            now = self._advance(loop, wiring, observation, state[:, 0] == 0, state[:, own].T)
            after[:, own] = np.transpose(now)
            flat[wiring.manipulated.field][:, wiring.manipulated.place] = now[-1]
        actions = {
            name: nearest_allowed(each, flat[name], allowed.get(name)).reshape(rows, *each.shape)
            for name, each in self.role.action.items()
        }
        return actions, after

    def resume(self, observation: Values, state: Array, applied: Values) -> Array:
        """The state for a step on this observation, if the last action was `applied`.

        Each integral takes up the difference, so the output goes on from there without a bump.
        """
        is_new, after = state[:, 0] == 0, np.ones_like(state)
        for number, (loop, wiring) in enumerate(zip(self.loops, self.wiring, strict=True)):
            own = slice(1 + 3 * number, 4 + 3 * number)
            integral, filtered, last = state[:, own].T
            unmoved = loop.bias + loop.gain * wiring.error(observation) + wiring.fed(observation)
            is_real = isinstance(self.role.action[wiring.manipulated.field], Real)
            given = np.where(is_new, unmoved, last if is_real else np.rint(last))
            shift = _read(applied, wiring.manipulated).astype(np.float32) - given
            after[:, own] = np.transpose(
                [
                    integral + shift * math.isfinite(loop.integral_time),
                    np.where(is_new, _read(observation, wiring.measured), filtered),
                    np.where(is_new, unmoved, last) + shift,
                ]
            )
        return after

    @property
    def inputs(self) -> set[Entry]:
        """The observed numbers that it reads."""
        return {
            entry
            for each in self.wiring
            for entry in (each.measured, each.setpoint, *(term[0] for term in each.feedforward))
            if isinstance(entry, Entry)
        }

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: a loop with no integral action has no integral time."""
        return {
            "fixed": {name: each.tolist() for name, each in self.fixed.items()},
            "loops": [
                {key: value for key, value in dataclasses.asdict(each).items() if value != math.inf}
                for each in self.loops
            ],
            "nominal": self.nominal,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], role: Role, sample_time: SampleTime | None) -> Self:
        loops = [PidLoop(**each) for each in data["loops"]]
        return cls(role, data["fixed"], loops, data["nominal"], sample_time)

    def _advance(
        self, loop: PidLoop, wiring: Wiring, observation: Values, is_new: Array, state: Array
    ) -> tuple[Array, Array, Array]:
        integral, filtered, last = state.astype(float)
        measured, error = _read(observation, wiring.measured), wiring.error(observation)
        if is_new.any():
            filtered[is_new], last[is_new] = measured[is_new], loop.initial_output
        slope = (measured - filtered) / (loop.filter_time + self.dt)
        increment = loop.gain * self.dt / loop.integral_time * error
        wanted = loop.bias + integral + loop.gain * (error - loop.derivative_time * slope)
        wanted += wiring.fed(observation)
        low = np.maximum(last - wiring.most_move, wiring.low)
        high = np.minimum(last + wiring.most_move, wiring.high)
        # Against windup, the integral moves outward only until the output is at its limit.
        room = np.minimum(low - wanted, 0), np.maximum(high - wanted, 0)
        increment = np.minimum(np.maximum(increment, room[0]), room[1])
        output = np.minimum(np.maximum(wanted + increment, low), high)
        return integral + increment, filtered + slope * self.dt, output

    def _wire(self, loop: PidLoop) -> Wiring:
        observed = {n: f for n, f in self.role.observation.items() if not isinstance(f, Set)}
        measured = Entry.find(loop.measured, self.role.loops, "field with a set point")
        manipulated = Entry.find(loop.manipulated, self.role.action, "action")
        action = self.role.action[manipulated.field]
        rate = action.rate if isinstance(action, Real) and action.rate is not None else math.inf
        low, high, rate = (manipulated.of(each, action.shape) for each in (*action.bounds, rate))
        feedforward = [
            (Entry.find(name, observed, "observed field"), gain, self.nominal.get(name, 0.0))
            for name, gain in loop.feedforward.items()
        ]
        setpoint = setpoint_entry(self.role, measured)
        return Wiring(measured, setpoint, manipulated, low, high, rate * self.dt, feedforward)


def setpoint_entry(role: Role, measured: Entry) -> Entry | float:
    declared = role.loops[measured.field]
    if not isinstance(declared.setpoint, str):
        return measured.of(declared.setpoint, declared.shape)
    reference = Reference.parse(declared.setpoint, role.columns)
    places = reference.elements(role.columns[reference.name].shape)
    return Entry(reference.name, int(measured.of(places, declared.shape)))


def _read(observation: Values, entry: Entry) -> Array:
    column = observation[entry.field]
    return column.reshape(len(column), -1)[:, entry.place].astype(float)


def nearest_allowed(action: Column, flat: Array, allowed: Array | None) -> Array:
    if isinstance(action, Real):
        return flat
    if isinstance(action, Choice) and allowed is not None:
        firsts = zip(action.bounds[0].ravel(), action.counts, strict=True)
        alternatives = np.concatenate([first + np.arange(count) for first, count in firsts])
        nearness = -np.abs(flat.repeat(action.counts, axis=1) - alternatives)
        return ActionCodec({"": action}).from_scores(nearness, {"": allowed})[""]
    return np.rint(flat).astype(np.int64)
