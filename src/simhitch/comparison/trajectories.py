"""Whole episodes, row by row, with what the controller could not see."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from simhitch.contract import (
    APPLIED,
    DECIDING,
    LOST,
    RUNNING,
    TRUE,
    Actions,
    Array,
    Frame,
    Reference,
    Rows,
    Set,
    Simulator,
    Spec,
    Values,
    join,
    setpoint_of,
    take,
    true_values,
)
from simhitch.stepping.boundary import Wrapper, has_losses

_LARGEST_FIELD = 256  # numbers; a larger one is recorded only for a loop or a limit
_ROWS_AT_ONCE = 100_000


class Recorded(Wrapper):
    """Gives `deliver` a role and its table, for some ended episodes at a time.

    A table is sorted by "episode" and "agent", and then by "time". It has each row's "reward" and
    the columns "observation.NAME", "true.NAME" (behind a sensor), "setpoint.NAME", "hidden.NAME",
    "limit.NAME" (what is limited) and "action.NAME" (as applied from then on; NaN in a final row).
    """

    def __init__(
        self,
        inner: Simulator,
        roles: Sequence[str],
        episodes: Sequence[int],
        deliver: Callable[[str, Values], None],
    ) -> None:
        super().__init__(inner)
        self._numbers = iter(episodes)
        self._deliver = deliver
        self._episode = np.zeros(self.worlds, np.int64)
        self._running = np.zeros(self.worlds, bool)
        self._time = np.zeros(self.worlds)
        self._observed = {role: _worth_recording(self.spec, role) for role in roles}
        self._rows: dict[str, list[Values]] = {role: [] for role in roles}
        self._actions: dict[str, list[Values]] = {role: [] for role in roles}
        self._lost: list[int] = []
        self._count, self._room = 0, _ROWS_AT_ONCE

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        self._episode[worlds] = np.fromiter(self._numbers, np.int64, len(worlds))
        return self._record(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        for role in self._actions.keys() & actions.keys():
            given = actions[role]
            labels = {"episode": self._episode[given.world], "agent": given.agent}
            values = {f"action.{name}": each.astype(float) for name, each in given.values.items()}
            self._actions[role].append(labels | values)
        return self._record(self.inner.step(actions))

    def flush(self) -> None:
        """Delivers the episodes that have ended since the last time."""
        running, self._count = self._episode[self._running], 0
        for role, parts in self._rows.items():
            rows, actions = (
                _pop_ended(each, running, self._lost) for each in (parts, self._actions[role])
            )
            self._count += sum(len(part["episode"]) for part in parts)
            if rows:
                self._deliver(role, _table(self.spec, role, rows, actions))
        self._room = max(_ROWS_AT_ONCE, 2 * self._count)

    def _record(self, frame: Frame) -> Frame:
        self._running[frame.worlds] = frame.state == RUNNING
        self._time[frame.worlds] = frame.time
        if has_losses(frame.state):
            self._lost += self._episode[frame.worlds[frame.state == LOST]].tolist()
        for role in self._rows.keys() & frame.rows.keys():
            rows = frame.rows[role]
            part = {"episode": self._episode[rows.world], "agent": rows.agent}
            part |= {"time": self._time[rows.world], "reward": rows.reward, "status": rows.status}
            part |= {f"observation.{name}": rows.observation[name] for name in self._observed[role]}
            part |= {f"hint.{name}": rows.hints[name] for name in _declared(self.spec, rows.hints)}
            self._rows[role].append(part)
            self._count += len(rows)
        if self._count > self._room:
            self.flush()
        return frame


def beginnings(table: Values) -> Array:
    """Whether each row is its agent's first in its episode."""
    changed: Array = (np.diff(table["episode"], prepend=-1) != 0) | (
        np.diff(table["agent"], prepend=-1) != 0
    )
    return changed


def entries(name: str, column: Array) -> Iterator[tuple[str, Array]]:
    """A name, such as "h[0]", and a flat column for each entry of an array."""
    shape = column.shape[1:]
    for index in np.ndindex(shape):
        yield name + (str(list(index)) if math.prod(shape) > 1 else ""), column[:, *index]


def _worth_recording(spec: Spec, role: str) -> list[str]:
    declared = spec.roles[role]
    setpoints = [each.setpoint for each in declared.loops.values()]
    texts = [*declared.loops, *setpoints, *(limit.of for limit in spec.limits.values())]
    needed = {
        Reference.parse(each, declared.columns).name for each in texts if isinstance(each, str)
    }
    small = {
        name
        for name, field in declared.observation.items()
        if isinstance(field, Set) or math.prod(field.shape) <= _LARGEST_FIELD
    }
    return [name for name in declared.columns if name in needed or name in small]


def _declared(spec: Spec, hints: Values) -> list[str]:
    """The hints that describe the plant. The rest are for the simulator's own baselines."""
    return [
        name
        for name in hints
        if name in spec.hidden or name in spec.uncertain or name.startswith((TRUE, APPLIED))
    ]


def _pop_ended(parts: list[Values], running: Array, lost: Sequence[int]) -> Values:
    """Takes the rows of ended episodes out of `parts`, sorted. Lost ones are dropped."""
    if not parts:
        return {}
    rows = join(parts)
    open_ = np.isin(rows["episode"], running)
    parts[:] = [take(rows, open_)]
    order = np.lexsort((rows["agent"], rows["episode"]))
    order = order[~(open_ | np.isin(rows["episode"], lost))[order]]
    return take(rows, order) if len(order) else {}


def _group(columns: Values, prefix: str) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in columns.items() if k.startswith(prefix)}


def _table(spec: Spec, role: str, rows: Values, actions: Values) -> Values:
    observation, hints = _group(rows, "observation."), _group(rows, "hint.")
    table = {name: each for name, each in rows.items() if not name.startswith(("hint.", "status"))}
    if not table["time"].any():  # the simulator keeps no clock
        places = np.arange(len(table["time"]))
        table["time"] = places - np.maximum.accumulate(places * beginnings(table))
    for name, each in hints.items():
        if not name.startswith(APPLIED):
            table[name if name.startswith(TRUE) else f"hidden.{name}"] = each
    for name, field in spec.roles[role].loops.items():
        table[f"setpoint.{name}"] = setpoint_of(field, observation)
    truth = true_values(
        Rows(rows["episode"], rows["agent"], rows["status"], rows["reward"], observation, {}, hints)
    )
    for name, limit in spec.limits.items():
        if (limited := Reference.parse(limit.of, truth)).name in truth:
            table[f"limit.{name}"] = limited.read(truth)
    decided, answered = rows["status"] == DECIDING, np.flatnonzero(~beginnings(table))
    for name, declared in spec.roles[role].action.items():
        table[f"action.{name}"] = column = np.full((len(decided), *declared.shape), np.nan)
        column[decided] = actions.get(f"action.{name}", np.nan)
        if APPLIED + name in hints:
            column[answered - 1] = hints[APPLIED + name][answered]
    return table
