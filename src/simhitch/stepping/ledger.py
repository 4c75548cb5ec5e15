"""The one place where frames become transitions and returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simhitch.contract import LOST, Array, Frame, Rows, Values, join, take
from simhitch.contract.frames import key_of
from simhitch.stepping.boundary import has_losses
from simhitch.stepping.waiting import is_same


@dataclass(slots=True)
class Transitions:
    """Decisions whose outcome is now known, row for row with that outcome."""

    memo: Values
    """Whatever was noted with each decision."""
    outcome: Rows
    """The same agent's next row: the reward of that decision, the next observation, the status."""


@dataclass(slots=True)
class _Open:
    """Decisions that await their outcome, sorted as rows are."""

    world: Array
    agent: Array
    memo: Values

    @property
    def key(self) -> Array:
        return key_of(self.world, self.agent)

    def take(self, index: Array) -> "_Open":
        return _Open(self.world[index], self.agent[index], take(self.memo, index))


class Ledger:
    """Pairs each decision with the same agent's next row, however much later that comes.

    Reward that comes before an agent's first decision counts in the return, and is credited to no
    action. A decision that is still open when its world is lost or reset is dropped.
    """

    def __init__(self, worlds: int) -> None:
        self.returns = np.zeros(worlds)
        """For each world, the rewards of all its agents so far in this episode."""
        self.decisions = np.zeros(worlds, np.int64)
        self._open: dict[str, _Open] = {}  # by role

    def begin(self, worlds: Array) -> None:
        self.returns[worlds] = 0
        self.decisions[worlds] = 0
        self._drop(worlds)

    def decide(self, role: str, rows: Rows, memo: Values) -> None:
        """Note that these agents have acted. `memo` comes back with each outcome."""
        self.decisions += np.bincount(rows.world, None, len(self.decisions))
        opened = _Open(rows.world, rows.agent, memo)
        if earlier := self._open.get(role):
            world = np.concatenate([earlier.world, rows.world])
            agent = np.concatenate([earlier.agent, rows.agent])
            opened = _Open(world, agent, join([earlier.memo, memo]))
            opened = opened.take(opened.key.argsort(kind="stable"))
        self._open[role] = opened

    def enter(self, frame: Frame) -> Mapping[str, Transitions]:
        """Count a frame's rewards, and close the decisions that its rows answer."""
        if has_losses(frame.state):
            self._drop(frame.worlds[frame.state == LOST])
        closed = {}
        for role, rows in frame.rows.items():
            self.returns += np.bincount(rows.world, rows.reward, len(self.returns))
            if role in self._open and len((transitions := self._close(role, rows)).outcome):
                closed[role] = transitions
        return closed

    def _close(self, role: str, rows: Rows) -> Transitions:
        opened = self._open[role]
        if is_same(opened.world, rows.world) and is_same(opened.agent, rows.agent):
            del self._open[role]
            return Transitions(opened.memo, rows)
        keys, reported = opened.key, rows.key
        place = np.minimum(keys.searchsorted(reported), len(keys) - 1)
        (answers,) = (keys[place] == reported).nonzero()
        still_open = np.ones(len(keys), bool)
        still_open[place[answers]] = False
        self._keep(role, still_open)
        return Transitions(take(opened.memo, place[answers]), rows.take(answers))

    def _drop(self, worlds: Array) -> None:
        for role, opened in list(self._open.items()):
            untouched = np.ones(len(self.returns), bool)
            untouched[worlds] = False
            self._keep(role, untouched[opened.world])

    def _keep(self, role: str, kept: Array) -> None:
        opened, (places,) = self._open.pop(role), kept.nonzero()
        if len(places):
            self._open[role] = opened if len(places) == len(kept) else opened.take(places)
