"""`agents="rows"`: a joint environment, unedited, as many agents that share one policy."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    Array,
    Choice,
    Column,
    InputError,
    Real,
    Role,
    Set,
    Spec,
    columns,
)
from simhitch.encoding.checks import checked
from simhitch.loading.user_code import check_count
from simhitch.sources.gym import GymWorld
from simhitch.stepping.worlds import NOTHING, Agent, JointStep, MultiAgentWorld, Record, TimeStep

MOST_PAIRS = 2_000_000
_ONE_WORLD = np.zeros(1, np.int64)


class JointWorld(MultiAgentWorld):
    """The observation has a row for each agent, and the action the same number of parts.

    An agent sees its `own` row, and the `others` as a Set. `relative` subtracts its own row from
    theirs. `nearest` keeps only that many, by their distance in the columns `nearest_by`. A team
    reward is split evenly, so that the episode's return stays the environment's own.
    """

    def __init__(
        self,
        env: Any,
        *,
        agents: str = "rows",
        relative: bool = False,
        nearest: int | None = None,
        nearest_by: Sequence[int] | int | None = None,
        horizon: int | None = None,
        metrics: Sequence[str] | str = (),
        start_fields: Mapping[str, Column] = NOTHING,
    ) -> None:
        self._joint = GymWorld(env, horizon=horizon, metrics=metrics, start_fields=start_fields)
        self._joint.mended = lambda repair: self.mended(repair)
        spec = self._joint.spec
        (self._observed, self._table), (self._acted, self._action) = _joint_fields(spec)
        self._count, width = self._table.shape
        if not isinstance(relative, bool):
            raise InputError(f"relative must be true or false, not {relative!r}")
        self._relative = relative
        self._compared = _compared_columns(nearest_by, nearest, width)
        most = self._count - 1 if nearest is None else check_count("nearest", nearest)
        self._seen = min(most, self._count - 1)
        if self._count * self._seen > MOST_PAIRS:
            raise InputError(
                f"{self._count:,} agents that each see {self._seen:,} others are more than"
                f" {MOST_PAIRS:,} pairs; keep only the nearest few, as in --set nearest=6"
            )
        low, high = self._table.bounds[0].min(axis=0), self._table.bounds[1].max(axis=0)
        own = Real(low, high)
        other = Real(low - high, high - low) if relative else own
        role = Role(
            {"own": own, "others": Set({"row": other}, most=max(self._seen, 1))},
            {"action": _one_part(self._action, self._count)},
        )
        names = tuple(f"{AGENT}_{row}" for row in range(self._count))
        self.spec = dataclasses.replace(
            spec, roles={AGENT: role}, agents={AGENT: names}, cooperative=True
        )

    def reset(self, seed: int, start: Record) -> JointStep:
        return self._split(self._joint.reset(seed, start))

    def step(self, action: Mapping[Agent, Record]) -> JointStep:
        parts = [action[AGENT, row]["action"] for row in range(self._count)]
        return self._split(self._joint.step({self._acted: np.reshape(parts, self._action.shape)}))

    def render(self) -> Array | None:
        return self._joint.render()

    def close(self) -> None:
        self._joint.close()

    def _split(self, joint: TimeStep) -> JointStep:
        given = [joint.observation[self._observed]]
        table = checked(self._observed, self._table, given, _ONE_WORLD)[0].astype(float)
        others = table[self._others(table)]
        if self._relative:
            others -= table[:, None]
        masks = joint.allowed[self._acted].reshape(self._count, -1) if joint.allowed else None
        reports = {
            (AGENT, row): TimeStep(
                {"own": table[row], "others": {"row": others[row]}},
                reward,
                joint.status,
                NOTHING if masks is None else {"action": masks[row]},
            )
            for row, reward in enumerate(self._shares(joint.reward))
        }
        return JointStep(reports, joint.metrics, joint.time)

    def _others(self, table: Array) -> Array:
        """For each agent, the rows that it sees."""
        if self._seen == self._count - 1:
            return (np.arange(self._count)[:, None] + np.arange(1, self._count)) % self._count
        distances: Any = sum(np.subtract.outer(each, each) ** 2 for each in table.T[self._compared])
        np.fill_diagonal(distances, np.inf)
        return np.argpartition(distances, self._seen, axis=1)[:, : self._seen]

    def _shares(self, reward: Any) -> Array:
        """An environment that already gives each agent its own reward is taken at its word."""
        if isinstance(reward, list | tuple | np.ndarray) and np.size(reward) > 1:
            return checked("reward", Real(shape=(self._count,)), [reward], _ONE_WORLD)[0, :]
        team = checked("reward", Real(), [reward], _ONE_WORLD).astype(float)
        return np.repeat(team / self._count, self._count)


def _joint_fields(spec: Spec) -> tuple[tuple[str, Column], tuple[str, Column]]:
    role = spec.roles[AGENT]
    observed, acted = list(columns(role.observation).items()), list(role.action.items())
    if len(observed) != 1 or len(observed[0][1].shape) != 2:
        raise InputError(
            f'agents="rows" needs one observation of shape (N, k), with a row for each agent, but'
            f" {spec.name} has {_shapes(observed)}"
        )
    count, shape = observed[0][1].shape[0], acted[0][1].shape
    is_flat = len(shape) == 1 and shape[0] % count == 0
    if len(acted) != 1 or not (is_flat or (len(shape) == 2 and shape[0] == count)):
        raise InputError(
            f'agents="rows" needs one action of shape ({count}, m) or ({count}*m,), with a part'
            f" for each row of the observation, but {spec.name} has {_shapes(acted)}"
        )
    return observed[0], acted[0]


def _shapes(fields: Sequence[tuple[str, Column]]) -> str:
    return ", ".join(f"{name!r} of shape {field.shape}" for name, field in fields)


def _one_part(action: Column, count: int) -> Column:
    """One agent's part of the joint action."""
    low, high = (np.reshape(end, (count, -1)) for end in action.bounds)
    if (low != low[0]).any() or (high != high[0]).any():
        raise InputError(
            'agents="rows" gives every agent the same actions, but the bounds of the action differ'
            " between them; a flat action must hold all of one agent's numbers, then the next's"
        )
    if not isinstance(action, Choice):
        return type(action)(low[0], high[0])
    if math.prod(action.shape) == count:
        low, high = low[:, 0], high[:, 0]
    return Choice(high[0] - low[0] + 1, first=low[0])


def _compared_columns(chosen: Any, nearest: int | None, width: int) -> list[int]:
    if chosen is None:
        return list(range(width))
    if nearest is None:
        raise InputError("nearest_by has no effect without nearest; set both, as in nearest=6")
    listed = chosen if isinstance(chosen, list | tuple | range) and len(chosen) else [chosen]
    return [check_count("a column in nearest_by", each, 0, width - 1) for each in listed]
