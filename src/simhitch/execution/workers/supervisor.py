"""Keeps one worker going: when it fails, only the episode that caused it is lost."""

import logging
import pickle
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np

from simhitch.contract import RUNNING, Array, Frame, SimhitchError, SimulatorError
from simhitch.execution.workers.calls import Call
from simhitch.execution.workers.faults import Episode
from simhitch.execution.workers.history import History
from simhitch.execution.workers.wire import dumps
from simhitch.execution.workers.worker import Failure, Worker

MOST_FAILURES = 8
"""In a row, with no episode finished between them."""
PAUSES = (0, 1, 2, 4, 8)
"""Seconds before each try at a restart. A server that has gone may need a while to come back."""

Report: TypeAlias = Callable[[Failure, list[Episode]], None]

_log = logging.getLogger("simhitch")


class Supervisor:
    """Runs a range of a pool's worlds, which it numbers from 0.

    After a failure it starts a new process and repeats the seeds and actions of the episodes that
    were not at fault. Each goes on if it arrives where it had been, and is lost if it does not.
    With no `report` for failures, it loses nothing: the answer is None, and `error` says why.
    """

    def __init__(
        self,
        worlds: range,
        start: Callable[[range], Worker],
        report: Report | None,
    ) -> None:
        self.worlds = worlds
        self.worker = start(worlds)
        self.intact = np.ones(len(worlds), bool)
        """For each world: false from when its state went with a process, until it is reset."""
        self.error: SimulatorError | None = None
        self._start = start
        self._report = report
        self._history = History(len(worlds))
        self._unanswered: Array | None = None  # the worlds that the awaited answer is about
        self._failures = 0
        self._repeatable = True

    def ask(self, call: Call) -> None:
        """Begins a call, so that all workers can be busy at once."""
        self.error = None
        self._history.forget(call.begun)
        self._mend_interrupted()
        self._send(call)

    def answer(self) -> Frame | None:
        """The frame of those worlds of the call that are not lost, if there are any."""
        while self._unanswered is not None:
            try:
                answered = self.worker.answer()
            except Failure as failure:
                if not self._report:
                    self._give_up(failure)
                    break
                self._recover(failure, self._call, self._report)
                continue
            frame: Frame = pickle.loads(answered)
            self._history.note(self._call, self._asked, frame, answered)
            self.intact[frame.worlds] = True
            if self._failures and (frame.state != RUNNING).any():
                self._failures = 0
            self._unanswered = None
            return frame
        return None

    def query(self, method: str, argument: Any, *, timed: bool = True) -> Any:
        """The result of a method that changes no episode."""
        self._mend_interrupted()
        self._unanswered = np.empty(0, np.int64)
        self.worker.ask(dumps(methodcaller(method, argument)), timed=timed)
        try:
            result = pickle.loads(self.worker.answer())
        except Failure as failure:
            raise failure.as_error(f"{method}() failed: ") from None
        self._unanswered = None
        return result

    def _send(self, call: Call) -> None:
        if not self.intact.all():
            call = call.only(self.intact | np.isin(np.arange(len(self.worlds)), call.begun))
        self._unanswered = call.worlds if len(call.worlds) else None
        if self._unanswered is not None:
            self._call, self._asked = call, dumps(call)
            self.worker.ask(self._asked)

    def _mend_interrupted(self) -> None:
        """After Ctrl-C or an error, the process may be anywhere in the last call."""
        if self._unanswered is not None:
            self._history.forget(self._unanswered)
            self._restart()
            self._unanswered = None

    def _culprits(self, failure: Failure) -> Array:
        if failure.world is None:
            return self.worker.heartbeat.suspects(self._call.worlds)
        return np.array([failure.world])

    def _give_up(self, failure: Failure) -> None:
        self.error, culprits = failure.as_error(), self._culprits(failure)
        self.error.world = self.worlds[culprits[0]] if len(culprits) == 1 else None
        self._history.forget(self._call.worlds)
        if failure.world is not None:  # the simulator raised, and its process can go on
            self._unanswered = None

    def _recover(self, failure: Failure, call: Call, report: Report) -> None:
        culprits = self._culprits(failure)
        self.worker.close()
        report(failure, [self._episode(world, call) for world in culprits.tolist()])
        self._failures += 1
        # Where other episodes get further, those that fail early may be many and yet be rare.
        if self._failures >= MOST_FAILURES + 2 * self._survivors(call, culprits):
            count, self._failures = self._failures, 0
            error = failure.as_error(
                f"failed {count} times in a row without finishing an episode: "
            )
            error.world = self.worlds[culprits[0]] if len(culprits) else None
            raise error
        self._history.forget(culprits)
        self._restart()
        self._send(call.only(~np.isin(np.arange(len(self.worlds)), culprits)))

    def _episode(self, world: int, call: Call) -> Episode:
        alone = np.arange(len(self.worlds)) == world
        calls = [*self._history.calls(alone), call.only(alone)]
        if world in call.begun:
            return Episode.of(self.worlds[world], int(calls[-1].seeds[0]), 0, calls)
        seed, steps = int(self._history.seeds[world]), int(self._history.steps[world])
        return Episode.of(self.worlds[world], seed, steps + 1, calls)

    def _survivors(self, call: Call, culprits: Array) -> int:
        """How many running episodes have got through the step at which this one failed."""
        if not len(culprits):
            return 0
        earlier = call.worlds[call.worlds < culprits[0]]  # which have made this call
        if culprits[0] in call.begun:
            return len(earlier) + int(self._history.remembered.sum())
        steps = self._history.steps.copy()
        steps[earlier] += 1
        return int((self._history.remembered & (steps > steps[culprits[0]])).sum())

    def _restart(self) -> None:
        self._reopen()
        running = self._history.remembered
        self.intact[:] = False
        try:
            if self._repeatable and running.any():
                self.intact = self._repeat(running.copy())
                self._repeatable = bool(self.intact.any())
        except (Failure, SimhitchError):
            self._reopen()
        if count := int((running & ~self.intact).sum()):
            _log.warning("%d more episodes are lost: their seeds and actions do not repeat", count)
        self._history.forget(~self.intact)

    def _reopen(self) -> None:
        for pause in PAUSES:
            self.worker.close()
            time.sleep(pause)
            self.worker = self._start(self.worlds)
            try:
                self.worker.opened()
                return
            except (Failure, SimhitchError) as error:
                last = error
        self.worker.close()
        raise SimulatorError(f"failed, and did not open again in {len(PAUSES)} tries: {last}")

    def _repeat(self, chosen: Array) -> Array:
        """Makes these worlds' episodes again. Gives those that have arrived where they had been."""
        steps_left = self._history.steps + 1
        arrived = np.zeros_like(chosen)
        for call in self._history.calls(chosen):
            self.worker.ask(dumps(call))
            frame = pickle.loads(self.worker.answer())
            chosen[frame.worlds[frame.state != RUNNING]] = False
            steps_left[call.worlds] -= 1
            for world in call.worlds[steps_left[call.worlds] == 0].tolist():
                arrived[world] = self._history.is_latest(world, frame)
        return arrived
