"""Simple ways to choose legal actions, for any action space."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from simhitch.contract import Array, Choice, Column, InputError, Integer, SimulatorError
from simhitch.sources.spaces import Spaces

_HUGE = 1e9  # a bound this far out stands for "no bound"
_UNBOUNDED_SPAN = 2.0


class Policy(NamedTuple):
    name: str
    levels: Callable[[np.random.Generator, int, int], Array]
    """Given a size and a decision's number: for each element, 0 for its lowest value to 1 for its
    highest, or NaN for the value nearest to zero."""
    hold: float = 1
    """For how many decisions the levels are kept."""


def steady(name: str, level: float) -> Policy:
    return Policy(name, lambda rng, size, _: np.full(size, level, float), math.inf)


def scripted(name: str, script: Sequence[Array], repeat_from: int = 0) -> Policy:
    """The given levels in order, and then again and again from `repeat_from` on."""
    lead, loop = script[:repeat_from], script[repeat_from:]
    return Policy(
        name, lambda rng, size, n: lead[n] if n < len(lead) else loop[(n - len(lead)) % len(loop)]
    )


RANDOM = Policy("random", lambda rng, size, _: rng.random(size))
SLOW = Policy("slowly changing", RANDOM.levels, 12)
CONSTANT = Policy("constant", RANDOM.levels, math.inf)
EXTREME = Policy("extreme", lambda rng, size, _: rng.random(size).round())
CORNER = Policy("constant extreme", EXTREME.levels, math.inf)
ALTERNATING = Policy("alternating", lambda rng, size, number: np.full(size, number % 2.0))
LOWEST = steady("lowest", 0)
HIGHEST = steady("highest", 1)
MIDDLE = steady("middle", 0.5)
ZERO = steady("zero", math.nan)


class Entry(NamedTuple):
    """One number of an action."""

    name: str
    position: int
    """Among the levels."""
    low: float
    high: float
    is_continuous: bool


class ActionMapper:
    """One action space, and how to make its actions from levels."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.fields: dict[str, Column] = {}
        self._own_rules = not type(space).sample.__module__.startswith(("gym.", "gymnasium."))
        try:
            self._spaces = Spaces(Discrete(1), space)
        except InputError:
            self._own_rules = True
        else:
            self.fields = dict(self._spaces.action)
        self._ranges = {name: _usable_range(field) for name, field in self.fields.items()}
        self.size = sum(len(low) for low, _ in self._ranges.values())

    @cached_property
    def entries(self) -> list[Entry]:
        """Those that can take more than one value."""
        found: list[Entry] = []
        for name, field in () if self._own_rules else self.fields.items():
            stem = name if name.startswith("action") else f"action.{name}"
            for index, low, high in zip(np.ndindex(field.shape), *self._ranges[name], strict=True):
                is_continuous = not isinstance(field, Choice | Integer)
                label = f"{stem}{list(index) or ''}"
                found.append(Entry(label, len(found), float(low), float(high), is_continuous))
        return [each for each in found if each.low < each.high]

    def allowed(self, mask: Any) -> tuple[dict[str, list[Array]], str | None]:
        """The allowed alternatives of each element of each Choice; and what is wrong, if any."""
        if mask is None or not self.fields:
            return {}, None
        try:
            parts = self._spaces.split_mask(mask)
        except SimulatorError as error:
            return {}, error.cause
        except (TypeError, ValueError):
            return {}, "is not an array of flags"
        allowed = {}
        for name, part in parts.items():
            field = self.fields[name]
            assert isinstance(field, Choice)
            elements = np.split(part, np.cumsum(field.counts)[:-1]) if field.shape else [part]
            allowed[name] = [each.nonzero()[0] for each in elements]
            if not all(map(len, allowed[name])):
                return {}, "allows no action, although the agent must act"
        return allowed, None

    def action(
        self, levels: Array, allowed: dict[str, list[Array]], integer: Callable[[Any], Any]
    ) -> Any:
        if self._own_rules and not allowed:
            sampler = copy.deepcopy(self.space)  # so that the environment's generator is left alone
            sampler.seed(int(np.nan_to_num(levels).sum() * 2**24))
            return sampler.sample()
        record, end = {}, 0
        for name, field in self.fields.items():
            low, high = self._ranges[name]
            level = levels[end : (end := end + len(low))]
            if math.isnan(level.sum()):
                zero = (-low / np.maximum(high - low, 1e-30)).clip(0, 1)
                level = np.where(np.isnan(level), zero, level)
            value = self._value(field, low, high, level, allowed.get(name))
            record[name] = integer(value) if type(value) is np.int64 else value
        return self._spaces.write(record)

    def _value(
        self, field: Column, low: Array, high: Array, level: Array, allowed: list[Array] | None
    ) -> Any:
        if isinstance(field, Choice) and not field.shape:
            options = allowed[0] if allowed else range(field.counts[0])
            return np.int64(low[0] + _pick(options, level[0]))
        if allowed:
            value = low + [_pick(*each) for each in zip(allowed, level, strict=True)]
        elif isinstance(field, Choice | Integer):
            value = np.minimum(np.floor(low + level * (high - low + 1)), high)
        else:
            value = low * (1 - level) + high * level
        return value.reshape(field.shape)


class Actor:
    """A policy in one episode. Its choices follow from the seed and the masks alone."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self._policy = policy
        self._rng = np.random.default_rng([seed, 1])  # not the stream that the seed gives the env
        self._held: dict[Any, tuple[int, Array]] = {}

    def levels(self, agent: Any, size: int) -> Array:
        number, levels = self._held.get(agent, (0, np.empty(0)))
        if number % self._policy.hold == 0 or len(levels) != size:
            levels = self._policy.levels(self._rng, size, number)
        self._held[agent] = number + 1, levels
        return levels


def _pick(options: Any, level: float) -> Any:
    return options[min(int(level * len(options)), len(options) - 1)]


def _usable_range(field: Column) -> tuple[Array, Array]:
    """The bounds, flat, with a missing one put near the other or near zero."""
    low, high = (np.ravel(each).astype(float) for each in field.bounds)
    no_low, no_high = low < -_HUGE, high > _HUGE
    low = np.where(no_low, np.minimum(high - _UNBOUNDED_SPAN, -_UNBOUNDED_SPAN / 2), low)
    return low, np.where(no_high, np.maximum(low, -_UNBOUNDED_SPAN / 2) + _UNBOUNDED_SPAN, high)
