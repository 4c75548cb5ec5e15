"""What crosses the boundary: frames of rows come out, and actions go in.

These records are never changed. They are not frozen only because that makes them slow to build.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from simhitch.contract.fields import Array, Values

# An agent's status.
DECIDING: Final = 0
TERMINATED: Final = 1
TRUNCATED: Final = 2

# A world's state.
RUNNING: Final = 0
ENDED: Final = 1
LOST: Final = 2


def take(values: Values, index: Array | slice) -> dict[str, Array]:
    """The same rows of every column."""
    if isinstance(index, np.ndarray) and index.dtype.kind == "i":  # several times as fast
        return {name: column.take(index, 0) for name, column in values.items()}
    return {name: column[index] for name, column in values.items()}


def join(parts: Sequence[Values]) -> dict[str, Array]:
    """The rows of all parts, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def key_of(world: Array, agent: Array) -> Array:
    key: Array = (world.astype(np.int64, copy=False) << 32) + agent
    return key


@dataclass(slots=True)
class Rows:
    """One row for each agent of a role that has something to report, sorted by (world, agent)."""

    world: Array
    agent: Array
    """Numbered within the world and role. A number is not used again in the same episode."""
    status: Array
    """DECIDING, TERMINATED or TRUNCATED."""
    reward: Array
    """Earned since this agent's previous row."""
    observation: Values
    allowed: Values = field(default_factory=dict)
    """For Choice actions that have a mask: a bool for each alternative of each element."""
    hints: Values = field(default_factory=dict)
    """What is known beyond the observation, for baselines, limits and reports. No policy sees it.
    It holds the spec's hidden and uncertain fields by name, "true.NAME" for what an imperfect
    sensor measures, and "applied.NAME" for an action as the plant last got it."""

    def __len__(self) -> int:
        return len(self.world)

    @property
    def key(self) -> Array:
        """One number for each (world, agent), which sorts as the pair does."""
        return key_of(self.world, self.agent)

    def take(self, index: Array | slice) -> "Rows":
        return Rows(
            self.world[index],
            self.agent[index],
            self.status[index],
            self.reward[index],
            take(self.observation, index),
            take(self.allowed, index),
            take(self.hints, index),
        )

    def deciding(self) -> "Rows":
        if not np.count_nonzero(self.status):
            return self
        return self.take((self.status == DECIDING).nonzero()[0])

    @staticmethod
    def merge(parts: Sequence["Rows"]) -> "Rows":
        """The rows of several frames, sorted. A mask that only some have allows all in the rest."""
        if len(parts) == 1:
            return parts[0]
        rows = Rows(
            np.concatenate([part.world for part in parts]),
            np.concatenate([part.agent for part in parts]),
            np.concatenate([part.status for part in parts]),
            np.concatenate([part.reward for part in parts]),
            join([part.observation for part in parts]),
            _joined_masks(parts),
            join([part.hints for part in parts]),
        )
        return rows.take(rows.key.argsort(kind="stable"))


def _joined_masks(parts: Sequence[Rows]) -> dict[str, Array]:
    widths = {name: mask.shape[1] for part in parts for name, mask in part.allowed.items()}
    return {
        name: np.concatenate(
            [
                part.allowed[name] if name in part.allowed else np.ones((len(part), width), bool)
                for part in parts
            ]
        )
        for name, width in widths.items()
    }


@dataclass(slots=True)
class Frame:
    """What a call did. It speaks only of the worlds that the call touched, and owns its arrays."""

    rows: Mapping[str, Rows]
    """By role. A role with nothing to report may be left out. A LOST world has no rows."""
    worlds: Array
    """Ascending. `state`, `time` and each metric have one entry for each."""
    state: Array
    """RUNNING while an agent must decide, then ENDED; LOST if the simulator failed."""
    time: Array
    metrics: Values = field(default_factory=dict)

    def deciding(self) -> dict[str, Rows]:
        """The rows that await an action, for each role that has any."""
        return {role: rows for role, each in self.rows.items() if (rows := each.deciding())}

    @staticmethod
    def merge(parts: Sequence["Frame"]) -> "Frame":
        """One frame from several that speak of different worlds."""
        if len(parts) == 1:
            return parts[0]
        rows: dict[str, list[Rows]] = {}
        for part in parts:
            for role, each in part.rows.items():
                rows.setdefault(role, []).append(each)
        worlds = np.concatenate([part.worlds for part in parts])
        order = worlds.argsort()
        return Frame(
            {role: Rows.merge(each) for role, each in rows.items()},
            worlds[order],
            np.concatenate([part.state for part in parts])[order],
            np.concatenate([part.time for part in parts])[order],
            take(join([part.metrics for part in parts]), order),
        )


@dataclass(slots=True)
class Actions:
    """One role's answers, sorted by (world, agent)."""

    world: Array
    agent: Array
    values: Values
