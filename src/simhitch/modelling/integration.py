"""Integrates ordinary differential equations in many worlds at once, to a tolerance.

Each world has its own step size and method, so its result does not depend on the others. It begins
with an explicit Runge-Kutta pair, and changes to Hairer and Wanner's Rosenbrock method RODAS, of
orders 4 and 3, for as long as it is stiff.

Arrays have a row for each state and a column for each world.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from simhitch.contract import Array

Slope: TypeAlias = Callable[[Array], Array]
System: TypeAlias = Callable[[Array], Slope]
"""From the numbers of some columns, their derivatives as a function of their states."""

MOST_ATTEMPTS = 5_000
_STRETCH = 1.1  # a step may be this much longer than planned, to save one more
_SHORTEST = 1e-15  # of the whole interval
_STIFF = 2.0  # step size times the fastest rate; the explicit pairs are stable up to about 3
_MANY = 20  # explicit steps in an interval; fewer cost less than the other method does
_LOOSE = 1e-3  # from this tolerance on, the lower order costs less


class _Pair(NamedTuple):
    """Its last stage is at the result, and the one before it at the same time."""

    order: int
    stages: Sequence[Sequence[float]]
    error: Sequence[float]


_DORMAND_PRINCE = _Pair(
    5,
    (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ),
    (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),
)
_THREE_EIGHTHS = _Pair(
    4,
    ((1 / 3,), (-1 / 3, 1), (1, -1, 1), (1 / 8, 3 / 8, 3 / 8, 1 / 8)),
    (1 / 24, -1 / 8, 1 / 8, 1 / 8, -1 / 6),
)

_GAMMA = 0.25
_FIFTH_STAGE = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_ROSENBROCK_STAGES = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH_STAGE,
    (*_FIFTH_STAGE, 1.0),
)
_ROSENBROCK_COUPLINGS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054),
)  # fmt: skip


class Bounds:
    """Where states stop: a column each."""

    def __init__(self, low: Array, high: Array) -> None:
        # One number for all states takes half the time.
        self._ends = [end.flat[0] if (end == end[0]).all() else end for end in (low, high)]

    def __call__(self, states: Array) -> Array:
        clipped: Array = states.clip(*self._ends)
        return clipped


class _Trial(NamedTuple):
    states: Array
    slope: Array
    error: Array
    rate: Callable[[], Array]
    """An estimate of the fastest rate in the equations."""


@dataclass
class _Progress:
    """Of some worlds, through one interval."""

    states: Array
    slope: Array
    left: Array
    step: Array
    is_stiff: Array

    def take(self, columns: Array) -> "_Progress":
        return _Progress(*(each.take(columns, -1) for each in vars(self).values()))

    def put(self, columns: Array, part: "_Progress") -> None:
        for name, each in vars(self).items():
            each[..., columns] = getattr(part, name)


class Integrator:
    """Keeps each step's estimated error below `tolerance` times (a state's size + its `floor`)."""

    def __init__(self, worlds: int, tolerance: float) -> None:
        self._tolerance = tolerance
        pair = _THREE_EIGHTHS if tolerance >= _LOOSE else _DORMAND_PRINCE
        self._explicit = partial(_runge_kutta, pair), pair.order
        self._step = np.full(worlds, np.inf)
        self._is_stiff = np.zeros(worlds, bool)

    def begin(self, worlds: Array) -> None:
        self._step[worlds], self._is_stiff[worlds] = np.inf, False

    def advance(
        self,
        system: System,
        worlds: Array,
        states: Array,
        duration: float,
        floor: Array,
        bounds: Bounds | None = None,
    ) -> tuple[Array, Array]:
        """The states after `duration`; and the columns that failed, which stay where they stuck."""

        def bounded(slope: Slope) -> Slope:
            return (lambda states: slope(bounds(states))) if bounds else slope

        attempt = partial(self._attempt, duration, floor, bounds)
        states = bounds(states) if bounds else states.copy()
        active, left = np.arange(len(worlds)), np.full(len(worlds), duration)
        with np.errstate(all="ignore"):
            whole = system(active)
            now = _Progress(states, whole(states), left, self._step[worlds], self._is_stiff[worlds])
            for _ in range(MOST_ATTEMPTS):
                stiff = now.is_stiff[active]
                for columns in (active[~stiff], active[stiff]):
                    if len(columns) == len(worlds):
                        now = attempt(bounded(whole), now)
                    elif len(columns):
                        part = attempt(bounded(system(columns)), now.take(columns))
                        now.put(columns, part)
                active = np.flatnonzero((now.left > 0) & (now.step > _SHORTEST * duration))
                if not len(active):
                    break
        failed = now.left > 0
        self._step[worlds], self._is_stiff[worlds] = (
            np.where(failed, np.inf, now.step),
            now.is_stiff,
        )
        return now.states, np.flatnonzero(failed)

    def _attempt(
        self, duration: float, floor: Array, bounds: Bounds | None, f: Slope, now: _Progress
    ) -> _Progress:
        """One step of worlds that use the same method. Each keeps it if it is accurate enough."""
        method, order = (_rosenbrock, 4) if now.is_stiff[0] else self._explicit
        steps = np.maximum(np.ceil(now.left / (_STRETCH * now.step)), 1)
        size, scale = now.left / steps, np.abs(now.states) + floor
        trial = method(f, now.states, now.slope, size, scale)
        # Any slope that is not finite has made the error so too.
        ratio = (np.abs(trial.error) / np.maximum(scale, np.abs(trial.states))).max(axis=0)
        ratio /= self._tolerance
        # fmax shrinks the step where the ratio is NaN.
        step = size * np.minimum(np.fmax(0.9 * ratio ** (-1 / order), 0.1), 5)
        kept, is_stiff = ratio <= 1, now.is_stiff
        if is_stiff[0]:
            is_stiff = ~(duration * trial.rate() < _STIFF * _MANY / 2)
        elif (is_slow := kept & (steps > _MANY)).any():
            is_stiff = is_slow & (size * trial.rate() > _STIFF)
        states, slope = bounds(trial.states) if bounds else trial.states, trial.slope
        if not kept.all():
            states, slope = np.where(kept, states, now.states), np.where(kept, slope, now.slope)
        return _Progress(states, slope, now.left - kept * size, step, is_stiff)


def _runge_kutta(
    pair: _Pair, f: Slope, states: Array, slope: Array, size: Array, scale: Array
) -> _Trial:
    slopes, point = [slope], states
    for weights in pair.stages:
        earlier, point = point, _combined(weights, slopes)
        point *= size
        point += states
        slopes.append(f(point))

    def rate() -> Array:
        """The last two stages are at the same time, so their difference shows the fastest rate."""
        change = (np.abs(slopes[-1] - slopes[-2]) / scale).max(axis=0)
        distance = (np.abs(point - earlier) / scale).max(axis=0)
        return np.asarray(change / distance)

    return _Trial(point, slopes[-1], size * _combined(pair.error, slopes), rate)


def _rosenbrock(f: Slope, states: Array, slope: Array, size: Array, scale: Array) -> _Trial:
    diagonal = np.eye(len(states)) / (_GAMMA * size)[:, None, None]
    jacobian = _jacobian(f, states, slope, scale)
    matrix = diagonal - jacobian
    is_singular = ~np.isfinite(np.linalg.slogdet(matrix).logabsdet)
    matrix[is_singular] = diagonal[is_singular]
    inverse = np.linalg.inv(matrix).transpose(2, 1, 0).copy()
    inverse[..., is_singular] = np.nan  # so that a shorter step is tried

    increments = [_combined(slope, inverse)]
    for weights, couplings in zip(_ROSENBROCK_STAGES, _ROSENBROCK_COUPLINGS, strict=True):
        point = states + _combined(weights, increments)
        increments.append(_combined(f(point) + _combined(couplings, increments) / size, inverse))
    after = point + increments[-1]
    slope = f(after)
    return _Trial(after, slope, increments[-1] + 0 * slope, partial(_norm, jacobian, scale))


def _norm(jacobian: Array, scale: Array) -> Array:
    """No eigenvalue is larger than this."""
    return np.asarray((_combined(scale, np.abs(jacobian).transpose(2, 1, 0)) / scale).max(axis=0))


def _jacobian(f: Slope, states: Array, slope: Array, scale: Array) -> Array:
    """By forward differences, with the worlds first."""
    columns = []
    for row, nudge in enumerate(1e-8 * scale):
        nudged = states.copy()
        nudged[row] += nudge
        columns.append((f(nudged) - slope) / (nudged[row] - states[row]))
    return np.array(columns).transpose(2, 1, 0)


def _combined(weights: Sequence[float] | Array, terms: Sequence[Array] | Array) -> Array:
    """Not a matrix product, whose rounding would depend on the number of worlds."""
    total: Array = weights[0] * terms[0]
    for weight, term in zip(weights[1:], terms[1:], strict=True):
        total += weight * term
    return total
