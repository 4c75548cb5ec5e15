"""What agents saw, did and earned over time: a bounded sample of it, for the report."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array, Choice, Column, Real, Role, Set, Values, join, take
from simhitch.randomness.seeds import mix
from simhitch.stepping.episodes import steps_within

_MOST_ROWS = 100_000
_MOST_ELEMENTS = 24  # of one array; a larger one is shown by its mean, least and greatest
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "least": np.min,
    "greatest": np.max,
}


@dataclass(frozen=True)
class Channel:
    """One number to follow over time."""

    group: str
    title: str
    field: Column
    """A single number's: its bounds, unit and set point, or its alternatives."""
    column: str
    element: int | str = 0
    """A place in the flattened array, or the name of a reduction over it."""
    count: str | None = None
    """For a field of a Set, the column that says how many records there are."""

    def read(self, memo: Values) -> Array:
        values = memo[self.column]
        if self.count is not None:
            present = np.arange(values.shape[1]) < memo[self.count][:, None]
            values = values.reshape(*present.shape, -1)
            each = values[..., self.element] if isinstance(self.element, int) else values.mean(2)
            with np.errstate(invalid="ignore"):  # an empty Set has no mean, and is not drawn
                return np.asarray(each.sum(axis=1, where=present) / present.sum(axis=1))
        values = values.reshape(len(values), -1)
        if isinstance(self.element, str):
            return _REDUCTIONS[self.element](values, axis=1)
        return values[:, self.element]


def channels(role: Role) -> list[Channel]:
    found = []
    for group, fields in (("observation", role.observation), ("action", role.action)):
        for name, field in fields.items():
            column = f"{group}.{name}"
            if not isinstance(field, Set):
                for label, single, element in _elements(field):
                    found.append(Channel(group, name + label, single, column, element))
                continue
            found.append(Channel(group, f"{name}, how many", Real(0, field.most), column))
            for member, each in field.fields.items():
                for label, single, element in _elements(each):
                    if isinstance(element, int) or element == "mean":
                        title = f"{name}.{member}{label}, mean of records"
                        shown = Real(*single.bounds) if isinstance(single, Choice) else single
                        found.append(
                            Channel(group, title, shown, f"{column}.{member}", element, column)
                        )
    return [*found, Channel("reward", "reward", Real(), "reward")]


def _elements(field: Column) -> Iterator[tuple[str, Column, int | str]]:
    """A label, a field and an element or reduction for each number that is shown."""
    size = math.prod(field.shape)
    low, high = map(np.ravel, field.bounds)
    if size > _MOST_ELEMENTS:
        whole = Real(low.min(), high.max(), unit=getattr(field, "unit", ""))
        for name in ["mean"] if getattr(field, "is_image", False) else _REDUCTIONS:
            yield f", {name} of {' x '.join(map(str, field.shape))}", whole, name
        return
    for place, index in enumerate(np.ndindex(field.shape)):
        single: Column
        if isinstance(field, Choice):
            single = Choice(field.counts[place], first=low[place], names=field.names)
        elif field.setpoint is None or isinstance(field.setpoint, str):
            single = Real(low[place], high[place], unit=field.unit)
        else:
            setpoint = np.broadcast_to(field.setpoint, field.shape)[index]
            single = Real(low[place], high[place], unit=field.unit, setpoint=setpoint)
        yield (str(list(index)) if size > 1 else ""), single, place


class Trace:
    """One role's decisions under one controller.

    A lottery on (episode, agent) chooses whole lives to keep. So the sample does not depend on the
    order in which rows arrive, and every controller is shown on much the same episodes.
    """

    def __init__(self, role: Role) -> None:
        self.channels = channels(role)
        self._parts: list[Values] = []
        self._rows = 0
        self._room = 2 * _MOST_ROWS
        self._cutoff = np.iinfo(np.uint64).max

    def add(self, memo: Mapping[str, Array], agent: Array, reward: Array) -> None:
        ticket = mix(memo["episode"], agent)
        kept = ticket <= self._cutoff
        if kept.any():
            rows = take({**memo, "reward": reward, "ticket": ticket}, kept)
            values = np.stack([each.read(rows) for each in self.channels], axis=1, dtype=np.float32)
            labels = {name: rows[name] for name in ("episode", "time", "ticket")}
            self._extend(labels | {"values": values})

    def absorb(self, other: "Trace") -> None:
        for part in other._parts:
            self._extend(part)

    def sample(self, lost: Array) -> Values:
        """Each row's "episode", "time", "values" and "step", less those of the `lost` episodes."""
        if not self._parts:
            return {}
        rows = self._thin()
        rows = take(rows, ~np.isin(rows["episode"], lost))
        return {**rows, "step": steps_within(rows["ticket"])} if len(rows["ticket"]) else {}

    def _extend(self, part: Values) -> None:
        self._parts.append(part)
        self._rows += len(part["ticket"])
        if self._rows > self._room:
            self._thin()

    def _thin(self) -> Values:
        rows = join(self._parts)
        order = np.argsort(rows["ticket"], kind="stable")
        tickets = rows["ticket"][order]
        if len(order) > _MOST_ROWS:
            self._cutoff = tickets[_MOST_ROWS]
        rows = take(rows, order[tickets <= self._cutoff])
        self._parts, self._rows = [rows], len(rows["ticket"])
        self._room = 2 * max(_MOST_ROWS, self._rows)
        return rows
