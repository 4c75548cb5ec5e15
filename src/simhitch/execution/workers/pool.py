"""One simulator made of several workers, each with a range of its worlds."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from simhitch.contract import (
    LOST,
    Actions,
    Array,
    Controller,
    Frame,
    InputError,
    Picture,
    Simulator,
    Values,
)
from simhitch.execution.runtime import Runtime
from simhitch.execution.workers.calls import Call
from simhitch.execution.workers.faults import Episode, Fault
from simhitch.execution.workers.serving import open_worlds
from simhitch.execution.workers.supervisor import Supervisor
from simhitch.execution.workers.worker import Failure, Worker
from simhitch.notes import Notes
from simhitch.sources.source import Source

_log = logging.getLogger("simhitch")


class Pool(Simulator):
    """Runs a source in supervised processes. A failure loses its episode, and is saved in `faults`.

    In workers that the user did not ask for, a failure raises as it would in this process.
    Calls must be valid, as they are from `Checked`.
    """

    def __init__(self, source: Source, runtime: Runtime) -> None:
        self.worlds = worlds = runtime.worlds or 1
        count = min(max(runtime.chosen_workers or runtime.workers, 1), worlds)
        self._source, self._runtime = source, runtime
        self._folder = os.getcwd()  # which paths in the source are relative to
        self._repairs = Notes()
        self._local: Simulator | None = None
        self._closed = False
        self._owner = np.arange(worlds) * count // worlds
        self._supervisors: list[Supervisor] = []
        try:
            edges = np.searchsorted(self._owner, range(count + 1)).tolist()
            report = None if runtime.chosen_workers else self._report
            for share in map(range, edges, edges[1:]):
                self._supervisors.append(Supervisor(share, self._start, report))
            opened = [each.worker.opened() for each in self._supervisors]
        except BaseException as error:
            self.close()
            if isinstance(error, Failure):
                raise error.as_error("the simulator did not open: ") from None
            raise
        self.spec, self._has_baselines = opened[0]
        if any(spec.roles != self.spec.roles for spec, _ in opened):
            self.close()
            raise InputError(f"{self.spec.name}: two instances declare different spaces")

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        return self._run(Call.of({}, worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        return self._run(Call.of(actions))

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        return [self._run(Call.of(actions, worlds, seeds))]

    def close(self) -> None:
        self._closed = True
        with ExitStack() as closing:
            if self._local:
                closing.callback(self._local.close)
            for each in self._supervisors:
                closing.callback(each.worker.close)
                each.worker.hang_up()  # all at once, so that they share one grace

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        """They run in this process, so they come from a copy of the simulator that never steps."""
        if self._has_baselines and not self._local:
            self._local = open_worlds(self._source, range(self.worlds))
        return self._local.baselines() if self._local else {}

    def render(self, world: int) -> Array | None:
        image: Array | None = self._query("render", world)
        return image

    def scene(self, world: int) -> Values:
        return self._query("scene", world) or {}

    def illustrate(self, scenes: Sequence[Values]) -> Sequence[Picture]:
        pictures: Sequence[Picture] = self._supervisor(0).query("illustrate", scenes, timed=False)
        return pictures

    def _supervisor(self, number: int) -> Supervisor:
        if self._closed:
            raise InputError(f"{self.spec.name} is closed")
        return self._supervisors[number]

    def _query(self, method: str, world: int) -> Any:
        supervisor = self._supervisor(self._owner[world])
        own = world - supervisor.worlds.start
        return supervisor.query(method, own) if supervisor.intact[own] else None

    def _run(self, call: Call) -> Frame:
        asked = []
        for number in np.bincount(self._owner[call.worlds]).nonzero()[0].tolist():
            asked.append(supervisor := self._supervisor(number))
            supervisor.ask(call.only(self._owner == number, supervisor.worlds.start))
        frames = [_shifted(frame, each.worlds.start) for each in asked if (frame := each.answer())]
        for error in filter(None, (each.error for each in asked)):
            raise error
        if sum(len(frame.worlds) for frame in frames) == len(call.worlds):
            return Frame.merge(frames)
        return self._with_losses(call.worlds, frames)

    def _with_losses(self, worlds: Array, frames: list[Frame]) -> Frame:
        state, time = np.full(len(worlds), LOST, np.int8), np.zeros(len(worlds))
        metrics: dict[str, Array] = {
            name: np.zeros((len(worlds), *field.shape), field.dtype)
            for name, field in self.spec.metrics.items()
        }
        for frame in frames:
            places = np.searchsorted(worlds, frame.worlds)
            state[places], time[places] = frame.state, frame.time
            for name, column in metrics.items():
                column[places] = frame.metrics[name]
        return Frame(Frame.merge(frames).rows if frames else {}, worlds, state, time, metrics)

    def _start(self, worlds: range) -> Worker:
        return Worker(self._source, self._runtime, self._folder, worlds, self._repairs)

    def _report(self, failure: Failure, episodes: list[Episode]) -> None:
        fault = Fault(self.spec.name, str(failure), failure.traceback, self._folder, episodes)
        advice = ""
        if self._runtime.faults and episodes:
            try:
                advice = (
                    f"; to see it again: simhitch replay {fault.save(self._source, self._runtime)}"
                )
            except OSError as error:
                advice = f"; the fault is not saved: {error}"
        _log.warning("%s%s", fault, advice)


def _shifted(frame: Frame, first: int) -> Frame:
    if not first:
        return frame
    rows = {role: dataclasses.replace(r, world=r.world + first) for role, r in frame.rows.items()}
    return Frame(rows, frame.worlds + first, frame.state, frame.time, frame.metrics)
