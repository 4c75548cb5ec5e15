"""What a teacher does, for a policy to imitate. A teacher is a controller, or a dataset."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simhitch.contract import (
    TERMINATED,
    TRUNCATED,
    Array,
    Controller,
    InputError,
    Rows,
    Simulator,
    Spec,
    Values,
    join,
    take,
)
from simhitch.controllers.resolve import make_controller
from simhitch.datasets import Dataset, is_dataset, load_dataset
from simhitch.datasets.noise import Noisy
from simhitch.encoding.checks import checked_actions
from simhitch.policy.fit import explain_misfit
from simhitch.stepping.episodes import steps_within
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import EVERY_EPISODE, Plan, play
from simhitch.training.advantages import joined
from simhitch.training.learner import Iteration, prefixed

# Some noise shows how the teacher recovers (Laskey and others, 2017); little shows it exactly.
_NOISES = 0.02, 0.1
_MOST_ROWS = 50_000  # of a dataset


@dataclass(frozen=True)
class Demonstrations:
    rows: Mapping[str, Values]
    """By role, a dataset's columns in order of time, and the teacher's own choice as "label"."""
    played: Sequence[Mapping[str, Transitions]]
    """What was played for them."""
    iteration: Iteration


def as_dataset(teacher: Any, spec: Spec) -> Dataset | None:
    """If it is one. One of another simulator is refused."""
    if isinstance(teacher, str | os.PathLike) and is_dataset(teacher):
        teacher = load_dataset(teacher)
    if not isinstance(teacher, Dataset):
        return None
    if misfit := explain_misfit(teacher.spec.roles, spec):
        raise InputError(f"the dataset {teacher.path} does not fit {spec.name}: {misfit}")
    return teacher


def demonstrate(
    teacher: Any, simulator: Simulator, seed: int, steps: int, length: int
) -> Demonstrations:
    """A controller plays about `steps` decisions, in episodes of about `length`."""
    iteration = Iteration()
    if dataset := as_dataset(teacher, simulator.spec):
        rows = {role: take(dataset.columns(role), slice(_MOST_ROWS)) for role in dataset.spec.roles}
        for each in rows.values():
            each |= {f"label.{n[7:]}": v for n, v in each.items() if n.startswith("action.")}
        return Demonstrations(rows, [], iteration)
    recorder = _Recorder(make_controller(teacher, simulator), simulator)
    played = []
    for turn, noise in enumerate(_NOISES):
        noisy = _Applying(recorder, Noisy(recorder, simulator, noise))
        share = steps // len(_NOISES)
        played.append(gather(simulator, noisy, seed + turn, share, length, iteration))
    rows = {role: join(parts) for role, parts in recorder.rows.items()}
    return Demonstrations(rows, played, iteration)


def gather(
    simulator: Simulator,
    controller: Controller,
    seed: int,
    steps: int,
    length: int,
    tally: Iteration,
) -> dict[str, Transitions]:
    """Plays at most `steps` decisions, in few enough worlds for episodes of `length` to end."""
    episodes = max(steps // length, 1)
    count = episodes // math.ceil(episodes / simulator.worlds)
    seen: dict[str, list[Transitions]] = {}
    plan, end = Plan(seed, EVERY_EPISODE), tally.steps + steps
    for progress in play(simulator, controller, plan, remember=True, worlds=np.arange(count)):
        for role, transitions in progress.transitions.items():
            seen.setdefault(role, []).append(transitions)
            tally.steps += len(transitions.outcome)
        tally.count(progress.ended)
        if tally.steps + count > end:
            break
    return {role: joined(parts) for role, parts in seen.items()}


def dataset_columns(played: Transitions) -> dict[str, Array]:
    """One agent's steps as a dataset has them, but for its masks."""
    memo, outcome = played.memo, played.outcome
    columns = {name: each for name, each in memo.items() if not name.startswith("allowed.")}
    columns |= {f"next_observation.{name}": each for name, each in outcome.observation.items()}
    columns |= {"reward": outcome.reward, "terminated": outcome.status == TERMINATED}
    columns["truncated"] = outcome.status == TRUNCATED
    columns = take(columns, np.argsort(memo["episode"], kind="stable"))
    return columns | {"step": steps_within(columns["episode"])}


class _Recorder(Controller):
    """Notes what the teacher sees, and what it chooses."""

    def __init__(self, teacher: Controller, simulator: Simulator) -> None:
        self._teacher, self._roles = teacher, simulator.spec.roles
        self._episodes, self._begun = np.zeros(simulator.worlds, np.int64), 0
        self.rows: dict[str, list[dict[str, Array]]] = {}

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._teacher.begin(worlds, seeds)
        self._episodes[worlds] = self._begun + np.arange(len(worlds))
        self._begun += len(worlds)

    def act(self, role: str, rows: Rows) -> Values:
        chosen = checked_actions(
            self._roles[role].action, self._teacher.act(role, rows), rows.world
        )
        noted = {"episode": self._episodes[rows.world], "agent": rows.agent, "reward": rows.reward}
        noted |= prefixed("observation", rows.observation, ".") | prefixed("label", chosen, ".")
        self.rows.setdefault(role, []).append(noted)
        return chosen


class _Applying(Controller):
    """Adds to the recorder's notes what was done in the end."""

    def __init__(self, recorder: _Recorder, noisy: Controller) -> None:
        self._recorder, self._noisy = recorder, noisy

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._noisy.begin(worlds, seeds)

    def act(self, role: str, rows: Rows) -> Values:
        actions = self._noisy.act(role, rows)
        self._recorder.rows[role][-1] |= prefixed("action", actions, ".")
        return actions
