"""Remembers how each running episode came about, so that it can be made again."""

import pickle
from collections import deque
from collections.abc import Iterator

import numpy as np

from simhitch.contract import RUNNING, Array, Frame
from simhitch.execution.workers.calls import Call

MOST_BYTES = 64 * 2**20
"""Of calls. Past this the oldest episode is forgotten, so that an endless one fills no memory."""
_FORGOTTEN = 2**62


class History:
    """The calls since the oldest running episode began, and each world's latest frame.

    Both are kept as bytes: those are compact, and safe from whoever holds the arrays.
    """

    def __init__(self, worlds: int) -> None:
        self.steps = np.zeros(worlds, np.int64)
        """For each world, the steps that its episode has made."""
        self.seeds = np.zeros(worlds, np.int64)
        self._calls: deque[bytes] = deque()
        self._bytes = 0
        self._count = 0
        self._began = np.full(worlds, _FORGOTTEN)  # the number of each episode's first call
        self._latest = np.empty(worlds, object)

    @property
    def remembered(self) -> Array:
        """For each world, whether it is running an episode that can be made again."""
        remembered: Array = self._began < _FORGOTTEN
        return remembered

    def note(self, call: Call, asked: bytes, frame: Frame, answered: bytes) -> None:
        """Adds a call that has been answered. Each of the two comes with its pickle."""
        self.steps[call.worlds] += 1
        self.steps[call.begun], self.seeds[call.begun] = 0, call.seeds
        self._began[call.begun] = self._count
        self._calls.append(asked)
        self._bytes += len(asked)
        self._count += 1
        self._latest[frame.worlds] = answered
        self.forget(frame.worlds[frame.state != RUNNING])
        while self._bytes > MOST_BYTES:
            self.forget(self._began == self._began.min())

    def forget(self, worlds: Array) -> None:
        self._began[worlds] = _FORGOTTEN
        needed = self._count - int(self._began.min())
        while self._calls and len(self._calls) > needed:
            self._bytes -= len(self._calls.popleft())

    def calls(self, chosen: Array) -> Iterator[Call]:
        """The calls that made the chosen worlds' episodes. `chosen` may shrink along the way."""
        for number, pickled in enumerate(self._calls, self._count - len(self._calls)):
            begun = chosen & (self._began <= number)
            if begun.any() and len((call := pickle.loads(pickled).only(begun)).worlds):
                yield call

    def is_latest(self, world: int, frame: Frame) -> bool:
        """Whether the frame tells of this world just what was last told of it."""
        now, before = _columns(frame, world), _columns(pickle.loads(self._latest[world]), world)
        return now.keys() == before.keys() and all(np.array_equal(now[k], before[k]) for k in now)


def _columns(frame: Frame, world: int) -> dict[tuple[str, object], Array]:
    return {
        (role, name): column
        for role, rows in frame.rows.items()
        if len(own := rows.take(rows.world == world))
        for name, column in (
            *enumerate((own.agent, own.status, own.reward)),
            *own.observation.items(),
        )
    }
