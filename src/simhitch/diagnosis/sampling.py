"""A few episodes, played after training and kept whole."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from simhitch.checking.analysis.trajectories import Trajectory
from simhitch.contract import (
    DECIDING,
    TERMINATED,
    Array,
    Choice,
    Column,
    Controller,
    Role,
    Simulator,
    Spec,
    Values,
    join,
    take,
)
from simhitch.stepping.episodes import episode_columns
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import EVERY_EPISODE, Ended, Plan, play

DIAGNOSIS_WORLDS = 16
"""The most that are used."""

_ENOUGH_STEPS = 3000  # for each agent
_SHARE_OF_RUN, _LARGEST_SHARE = 0.015, 0.15
_FREE_SECONDS = 0.3  # in which a fast simulator may go on to the larger share
_OVERRUN = 3  # for episodes to end that are longer than they were in training
_MOST_NUMBERS = 4_000_000
_WIDEST = 256


@dataclass(frozen=True)
class Decisions:
    """One role's, with each agent's life in consecutive rows."""

    role: Role
    columns: Values
    """As `play` remembers them, with "reward", "status" and "next.NAME" for the observation."""
    starts: Array
    """The first row of each life."""

    def __len__(self) -> int:
        return len(self.columns["reward"])

    def group(self, name: str) -> Values:
        """The "observation", "action", "allowed" or "next" columns."""
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.columns.items() if k.startswith(prefix)}

    @cached_property
    def lives(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self.starts.tolist(), len(self)])]

    @cached_property
    def is_wide(self) -> bool:
        """Whether its trajectories hold only a digest of the observation."""
        return _numbers(self.role.columns) > _WIDEST

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        seen, after = (self._flat_observations(self.group(n)) for n in ("observation", "next"))
        actions, columns = _flat(self.role.action, self.group("action")), self.columns
        return [
            Trajectory(
                np.r_[seen[life], after[life][-1:]],
                actions[life],
                columns["reward"][life],
                bool(columns["status"][life][-1] == TERMINATED),
            )
            for life in self.lives
        ]

    def _flat_observations(self, values: Values) -> Array:
        if not self.is_wide:
            return _flat(self.role.columns, values)
        rows = (each.reshape(len(self), -1) for each in values.values())
        return np.column_stack([each @ np.cos(np.arange(each.shape[1])) for each in rows])


@dataclass(frozen=True)
class Sample:
    spec: Spec
    decisions: Mapping[str, Decisions]
    episodes: Values
    """Those that ended, as `episode_columns` gives them."""

    @cached_property
    def returns(self) -> dict[int, float]:
        """By episode, of those that ended and were not lost."""
        pairs = zip(self.episodes.get("episode", ()), self.episodes.get("return", ()), strict=True)
        return {int(number): float(total) for number, total in pairs if np.isfinite(total)}

    @cached_property
    def numbered(self) -> list[tuple[int, Trajectory]]:
        """Each episode with its number, whether or not it ended; none if there are many agents."""
        if self.spec.agent_count != 1 or not self.decisions:
            return []
        (each,) = self.decisions.values()
        numbers = each.columns["episode"][each.starts].tolist()
        return list(zip(numbers, each.trajectories, strict=True))

    @property
    def trajectories(self) -> list[Trajectory]:
        """Of all agents."""
        return [life for each in self.decisions.values() for life in each.trajectories]

    @property
    def whole(self) -> dict[int, Trajectory]:
        return {number: each for number, each in self.numbered if number in self.returns}


class Sampler:
    """Plays the same episodes under any controller, for a small share of the run's steps."""

    def __init__(self, simulator: Simulator, seed: int, steps: int, episodes: int) -> None:
        self.simulator, self.seed, spec = simulator, seed, simulator.spec
        widest = max(_numbers(role.columns) for role in spec.roles.values())
        agents = spec.agent_count or 1
        self._most = min(_ENOUGH_STEPS * agents, _MOST_NUMBERS // widest, _LARGEST_SHARE * steps)
        self._least = min(self._most, _SHARE_OF_RUN * steps)
        # Few enough side by side that they end.
        length = max(steps / max(episodes, 1), (spec.horizon or 1) * agents)
        worlds = min(self._least / length, simulator.worlds, DIAGNOSIS_WORLDS)
        self._worlds = np.arange(max(int(worlds), 1))

    def play(self, controller: Controller, episodes: Sequence[int] = EVERY_EPISODE) -> Sample:
        spec, plan = self.simulator.spec, Plan(self.seed, episodes)
        seen: dict[str, list[Transitions]] = {}
        ended: list[Ended] = []
        steps, deadline = 0, time.monotonic() + _FREE_SECONDS
        for progress in play(self.simulator, controller, plan, remember=True, worlds=self._worlds):
            ended += progress.ended
            steps += sum(int(each.lost.sum()) for each in progress.ended)
            for role, transitions in progress.transitions.items():
                seen.setdefault(role, []).append(transitions)
                steps += len(transitions.outcome)
            enough = self._most if time.monotonic() < deadline else self._least
            are_over = 2 * sum(len(each.episode) for each in ended) > len(self._worlds)
            if steps >= enough * (1 if are_over else _OVERRUN):
                break
        decisions = {name: _by_life(spec.roles[name], parts) for name, parts in seen.items()}
        return Sample(spec, decisions, episode_columns(ended, spec.metrics) if ended else {})


def _by_life(role: Role, parts: Sequence[Transitions]) -> Decisions:
    def columns_of(part: Transitions) -> Values:
        outcome = part.outcome
        after = {f"next.{name}": each for name, each in outcome.observation.items()}
        own = {"key": outcome.key, "reward": outcome.reward, "status": outcome.status}
        return {**part.memo, **after, **own}

    columns = join([columns_of(each) for each in parts])
    columns = take(columns, np.argsort(columns["key"], kind="stable"))
    is_same = (np.diff(columns["key"]) == 0) & (np.diff(columns["episode"]) == 0)
    goes_on = is_same & (columns["status"][:-1] == DECIDING)
    return Decisions(role, columns, np.flatnonzero(np.r_[True, ~goes_on]))


def _numbers(fields: Mapping[str, Column]) -> int:
    sizes = (
        f.alternatives if isinstance(f, Choice) else math.prod(f.shape) for f in fields.values()
    )
    return sum(sizes)


def _flat(fields: Mapping[str, Column], values: Values) -> Array:
    """In physical units, and with each Choice one-hot."""
    parts = []
    for name, field in fields.items():
        rows = values[name].reshape(len(values[name]), -1)
        if isinstance(field, Choice):
            indices = (rows - field.bounds[0].ravel()).T
            parts += [
                i[:, None] == np.arange(n) for i, n in zip(indices, field.counts, strict=True)
            ]
        else:
            parts.append(rows)
    return np.concatenate(parts, axis=1, dtype=float)
