"""The one place where frames become transitions and returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simhitch.contract import LOST, Array, Frame, Rows, Values, join, take


@dataclass(frozen=True)
class Transitions:
    """Decisions whose outcome is now known, row for row with that outcome."""

    memo: Values
    """Whatever was noted with each decision."""
    outcome: Rows
    """The same agent's next row: the reward of that decision, the next observation, the status."""


class Ledger:
    """Pairs each decision with the same agent's next row, however much later that comes.

    Reward that comes before an agent's first decision counts in the return, and is credited to no
    action. A decision that is still open when its world is lost or reset is dropped.
    """

    def __init__(self, worlds: int) -> None:
        self.returns = np.zeros(worlds)
        """For each world, the rewards of all its agents so far in this episode."""
        self.decisions = np.zeros(worlds, np.int64)
        self._open: dict[str, tuple[Array, Values]] = {}  # by role: sorted keys, and their memos

    def begin(self, worlds: Array) -> None:
        self.returns[worlds] = 0
        self.decisions[worlds] = 0
        self._drop(worlds)

    def decide(self, role: str, rows: Rows, memo: Values) -> None:
        """Note that these agents have acted. `memo` comes back with each outcome."""
        self.decisions += np.bincount(rows.world, minlength=len(self.decisions))
        keys = rows.key
        if role in self._open:
            earlier_keys, earlier_memo = self._open[role]
            keys = np.concatenate([earlier_keys, keys])
            order = np.argsort(keys, kind="stable")
            keys, memo = keys[order], take(join([earlier_memo, memo]), order)
        self._open[role] = keys, memo

    def enter(self, frame: Frame) -> Mapping[str, Transitions]:
        """Count a frame's rewards, and close the decisions that its rows answer."""
        self._drop(frame.worlds[frame.state == LOST])
        closed = {}
        for role, rows in frame.rows.items():
            self.returns += np.bincount(rows.world, rows.reward, len(self.returns))
            if role in self._open and len((transitions := self._close(role, rows)).outcome):
                closed[role] = transitions
        return closed

    def _close(self, role: str, rows: Rows) -> Transitions:
        keys, memo = self._open[role]
        reported = rows.key
        if np.array_equal(keys, reported):
            del self._open[role]
            return Transitions(memo, rows)
        place = np.searchsorted(keys, reported).clip(max=len(keys) - 1)
        answers = keys[place] == reported
        still_open = np.ones(len(keys), bool)
        still_open[place[answers]] = False
        self._keep(role, still_open)
        return Transitions(take(memo, place[answers]), rows.take(answers))

    def _drop(self, worlds: Array) -> None:
        if len(worlds):
            for role, (keys, _) in list(self._open.items()):
                self._keep(role, ~np.isin(keys >> 32, worlds))

    def _keep(self, role: str, kept: Array) -> None:
        keys, memo = self._open.pop(role)
        if kept.any():
            self._open[role] = keys[kept], take(memo, kept)
