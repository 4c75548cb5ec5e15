"""Turns a stream of transitions, from many worlds at once, into parts of whole episodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from simhitch.contract import TERMINATED, TRUNCATED, Array, Column, Spec, Values, join, take
from simhitch.datasets.folder import ENDINGS, LABELS, Part, arranged, step_fields
from simhitch.stepping.episodes import episode_columns, steps_within
from simhitch.stepping.ledger import Transitions
from simhitch.stepping.rollout import Plan, Progress


class EpisodeBuffer:
    """The rows that have not been written yet. Episodes are released in order of their numbers."""

    def __init__(self, spec: Spec, plan: Plan) -> None:
        self._spec = spec
        self._plan = plan
        self._steps: dict[str, list[Values]] = {role: [] for role in spec.roles}
        self._episodes: list[Values] = []
        self._over: set[int] = set()
        self._first_running = plan.episodes[0] if len(plan.episodes) else 0

    def add(self, progress: Progress) -> int:
        """Gives the number of episodes that have just ended."""
        for role, transitions in progress.transitions.items():
            self._steps[role].append(_columns(transitions))
        if not progress.ended:
            return 0
        self._episodes.append(episode_columns(progress.ended, self._spec.metrics))
        self._over.update(self._episodes[-1]["episode"].tolist())
        while self._first_running in self._over:
            self._over.remove(self._first_running)
            self._first_running += 1
        return len(self._episodes[-1]["episode"])

    def has(self, episodes: Sequence[int]) -> bool:
        return episodes[-1] < self._first_running

    def release(self, numbers: Sequence[int]) -> Part:
        episodes = _remove_up_to(self._episodes, numbers[-1])
        episodes = take(episodes, np.argsort(episodes["episode"]))
        starts = {f"start.{name}": each for name, each in self._plan.start.items()}
        episodes |= take(starts, episodes["episode"])
        return Part({role: self._release(role, episodes) for role in self._steps}, episodes)

    def _release(self, role: str, episodes: Values) -> Values:
        fields = step_fields(self._spec, role)
        rows = _remove_up_to(self._steps[role], episodes["episode"][-1]) or _no_rows(fields)
        place = rows["episode"] - episodes["episode"][0]
        life = (place << 32) + rows["agent"]
        order = np.argsort(life, kind="stable")
        order = order[~episodes["lost"][place[order]]]
        rows = take(rows, order) | take(_constants(episodes), place[order])
        rows["step"] = steps_within(life[order])
        return arranged(rows, fields)


def _columns(transitions: Transitions) -> Values:
    outcome = transitions.outcome
    return {
        **transitions.memo,
        **{f"next_observation.{name}": each for name, each in outcome.observation.items()},
        "agent": outcome.agent,
        "reward": outcome.reward,
        "terminated": outcome.status == TERMINATED,
        "truncated": outcome.status == TRUNCATED,
    }


def _constants(episodes: Values) -> Values:
    return {n: each for n, each in episodes.items() if n == "seed" or n.startswith("start.")}


def _no_rows(fields: Mapping[str, Column]) -> Values:
    plain = {name: np.zeros(0, np.int64) for name in (*LABELS, "reward", *ENDINGS)}
    arrays = {n: np.zeros((0, *f.shape)) for n, f in fields.items() if not n.startswith("start.")}
    return plain | arrays


def _remove_up_to(chunks: list[Values], last: int) -> dict[str, Array]:
    """Takes the rows of the episodes up to `last` out of the chunks."""
    if not chunks:
        return {}
    rows = join(chunks)
    due = rows["episode"] <= last
    chunks[:] = [] if due.all() else [take(rows, ~due)]
    return take(rows, due) if chunks else rows
