"""A plant's steps as the arrays that a twin is fitted to."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from simhitch.contract import Array, Choice, InputError, Role, Set, Spec, Values, limit_rate, take
from simhitch.contract.errors import say_mended
from simhitch.datasets.folder import group
from simhitch.encoding.codec import width
from simhitch.modelling.formula import Formula
from simhitch.modelling.values import at_rest
from simhitch.twin.columns import Columns, Kind, numbers
from simhitch.twin.history import first_history, next_history, samples

MODELS = 7
FEWEST_STEPS = 100
MOST_STEPS = 50_000
MOST_NUMBERS = 100
_LONGEST_BLOCK = 100
_FAR = 10  # times the data's range


def obstacle(spec: Spec) -> str | None:
    """Why no twin can be made of such a source, if there is a reason."""
    if spec.agent_count != 1:
        return "has several agents"
    (role,) = spec.roles.values()
    if any(isinstance(each, Set) for each in role.observation.values()):
        return "observes a Set"
    if (
        count := sum(map(width, [*role.observation.values(), *role.action.values()]))
    ) > MOST_NUMBERS:
        return (
            f"has {count:,} numbers in its observation and action, and the most is {MOST_NUMBERS}"
        )
    return None


def applied(spec: Spec, steps: Values) -> Values:
    """With each action as its rate limit let it through."""
    (role,) = spec.roles.values()
    steps, first = dict(steps), at_rest(role.rate_limited)
    for name, field in role.rate_limited.items():
        steps[f"action.{name}"] = values = steps[f"action.{name}"].copy()
        for row, step in enumerate(steps["step"]):
            last = values[row - 1] if step else first[name]
            values[row] = limit_rate(field, values[row], last, spec.dt)
    return steps


@dataclass(frozen=True)
class Known:
    """What need not be learned."""

    replay: Collection[str] = ()
    predict: Collection[str] = ()
    formulas: Mapping[str, Formula] = dataclasses.field(default_factory=dict)
    tracking: bool = False


@dataclass(frozen=True)
class Data:
    """A row for each step, in order of time and in physical units."""

    role: Role
    observed: Array
    actions: Array
    following: Array
    rewards: Array
    terminated: Array
    begins: Array
    """Whether the step is the first of an unbroken stretch."""

    @classmethod
    def of(cls, role: Role, steps: Values) -> Self:
        """From a dataset's columns. Episodes that carry straight on are one stretch."""
        if (count := len(steps["reward"])) < FEWEST_STEPS:
            raise InputError(f"it has {count} steps, and a twin needs at least {FEWEST_STEPS}")
        if not all(mask.all() for mask in group(steps, "allowed").values()):
            raise InputError("its actions have masks, which a twin cannot predict")
        if count > MOST_STEPS:
            say_mended(f"the twin is fitted to the last {MOST_STEPS:,} of {count:,} steps")
            steps = take(steps, slice(-MOST_STEPS, None))
        observed = numbers(role.columns, group(steps, "observation"))
        following = numbers(role.columns, group(steps, "next_observation"))
        carries_on = (observed[1:] == following[:-1]).all(axis=1) & ~steps["terminated"][:-1]
        carries_on &= (np.diff(steps["episode"]) == 0) | (np.diff(steps["time"]) > 0)
        begins = np.append(True, ~carries_on)
        actions = numbers(role.action, group(steps, "action"))
        return cls(role, observed, actions, following, steps["reward"], steps["terminated"], begins)

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def stretch(self) -> Array:
        return np.asarray(np.cumsum(self.begins) - 1)

    @cached_property
    def age(self) -> Array:
        """How many steps of its stretch came before."""
        return np.asarray(np.arange(len(self)) - np.searchsorted(self.stretch, self.stretch))

    @cached_property
    def left(self) -> Array:
        """How many steps of its stretch remain, this one included."""
        ends = np.searchsorted(self.stretch, self.stretch, side="right")
        return np.asarray(ends - np.arange(len(self)))

    @cached_property
    def block(self) -> Array:
        """Runs of consecutive steps, which are held out together."""
        length = min(_LONGEST_BLOCK, len(self) // (3 * MODELS))
        return np.asarray(np.cumsum(self.age % length == 0) - 1)

    @cached_property
    def fold(self) -> Array:
        """The model that is not fitted to the step."""
        return self.block % MODELS

    @cached_property
    def columns(self) -> Columns:
        """With nothing replayed."""
        seen = np.vstack([self.observed, self.following])
        least, most = seen.min(axis=0), seen.max(axis=0)
        fields = self.role.columns.values()
        widths = [width(each) for each in fields]
        kind = np.where((seen == np.rint(seen)).all(axis=0), Kind.WHOLE, Kind.REAL)
        kind[((seen == least) | (seen == most)).all(axis=0) & (least < most)] = Kind.BINARY
        kind[np.repeat([isinstance(each, Choice) for each in fields], widths)] = Kind.ALTERNATIVE
        center = np.select(
            [kind == Kind.ALTERNATIVE, kind == Kind.BINARY], [0, least], seen.mean(0)
        )
        scale = np.select(
            [kind == Kind.ALTERNATIVE, kind == Kind.BINARY], [1, most - least], _spread(seen)
        )
        bounds = [
            np.tile([[0], [1]], count)
            if isinstance(each, Choice)
            else np.reshape(each.bounds, (2, -1))
            for each, count in zip(fields, widths, strict=True)
        ]
        low, high = np.hstack(bounds)
        far = _FAR * (most - least) + (kind == Kind.ALTERNATIVE)
        return Columns(
            np.append(center, self.actions.mean(axis=0)),
            np.append(scale, _spread(self.actions)),
            kind,
            np.zeros(len(kind), bool),
            np.maximum(low, least - far),
            np.minimum(high, most + far),
        )

    @cached_property
    def samples(self) -> Array:
        observed = self.columns.standard_observations(self.observed)
        return samples(observed, self.columns.standard_actions(self.actions))

    @cached_property
    def targets(self) -> Array:
        """The standardised next observation."""
        return self.columns.standard_observations(self.following)

    @cached_property
    def changes(self) -> Array:
        return np.asarray(self.targets - self.samples[:, : self.columns.observed])

    def histories(self, lags: int) -> Array:
        """The history before each step."""
        rows = np.flatnonzero(self.begins)
        observed = self.samples[rows, : self.columns.observed]
        history = first_history(observed, self.samples.shape[1], lags)
        histories = np.empty((len(self), *history.shape[1:]))
        while len(rows):
            histories[rows] = history
            goes_on = self.left[rows] > 1
            history, rows = next_history(history, self.samples[rows])[goes_on], rows[goes_on] + 1
        return histories


def _spread(values: Array) -> Array:
    """Of what never moved, a hundredth of its size stands in."""
    still = np.where(values[0] == 0, 1, np.abs(values[0]) / 100)
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), still)
