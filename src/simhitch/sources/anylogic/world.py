"""One run of an AnyLogic model as a world. Every value is converted by the model's own schema."""

import math
from typing import Any

import numpy as np

from simhitch.contract import AGENT, DECIDING, TRUNCATED, Column, Spec
from simhitch.sources.anylogic.description import statistics
from simhitch.sources.anylogic.session import Outcome, Session
from simhitch.sources.outside import NO_REWARD, Outline, Selection, numbered
from simhitch.stepping.worlds import Record, SingleAgentWorld, TimeStep


class AnyLogicWorld(SingleAgentWorld):
    waits = True

    def __init__(
        self, session: Session, outline: Outline, spec: Spec, selection: Selection | None
    ) -> None:
        self.spec = spec
        self._session = session
        self._outline = outline
        self._role = spec.roles[AGENT]
        self._has_task = selection is not None
        selection = selection or Selection()
        self._configuration = outline.fixed("start", selection.start)
        # The server refuses an action that leaves an array out.
        self._held: dict[str, Any] = {
            name: [] if slot.axes and slot.default is None else slot.default
            for name, slot in session.action.items()
        } | outline.fixed("action", selection.action)
        self._outputs = list(dict.fromkeys(name.partition(".")[0] for name in spec.metrics))
        self._last_step = selection.horizon
        # Outputs cost a request, so unless the task has a use for them they are read at the end.
        is_named = selection.metrics or any(name in spec.metrics for name in selection.read)
        self._reads_always = bool(is_named or selection.terminates)

    def reset(self, seed: int, start: Record) -> TimeStep:
        given = self._outline.written("start", self.spec.start, start)
        self._steps = 0
        return self._report(self._session.reset(seed, self._configuration | given))

    def step(self, action: Record) -> TimeStep:
        if not self._has_task:
            self.mended(NO_REWARD)
        given = self._outline.written("action", self._role.action, action)
        self._steps += 1
        return self._report(self._session.step(self._held | given))

    def close(self) -> None:
        self._session.close()

    def _report(self, outcome: Outcome) -> TimeStep:
        observation = {
            name: self._read(name, field, outcome.observation.get(name))
            for name, field in self._role.columns.items()
        }
        is_cut = outcome.status == DECIDING and self._steps == self.spec.horizon
        status = TRUNCATED if is_cut else outcome.status
        is_due = self._reads_always or status != DECIDING or self._steps == self._last_step
        metrics = self._metrics() if is_due else dict.fromkeys(self.spec.metrics, 0.0)
        return TimeStep(observation, 0.0, status, metrics=metrics, time=outcome.time)

    def _read(self, name: str, field: Column, value: Any) -> Any:
        """A value that does not fit is passed on as it is, for the boundary to name."""
        slot = self._session.observation[name]
        if slot.kind is None:
            return numbered(name, field, value)
        if value is None and field.shape:
            if 0 not in field.shape:
                self.mended(f"{name!r} is null until the model sets it, and is read as zeros")
            return np.zeros(field.shape, field.dtype)
        try:
            # As floats, None is NaN, and the server's "NaN" and "Infinity" are what they say.
            return np.array(value, float if slot.kind is float or value is None else None)[()]
        except (TypeError, ValueError):
            return value

    def _metrics(self) -> Record:
        if not self._outputs:
            return {}
        outputs, metrics = self._session.read_outputs(self._outputs), {}
        for name in self.spec.metrics:
            output, _, key = name.partition(".")
            value = statistics(outputs.get(output)).get(key) if key else outputs.get(output)
            metrics[name] = math.nan if value is None else float(value)
            if not math.isfinite(metrics[name]):
                self.mended(f"the output {name!r} is at times empty or infinite, and is then 0")
                metrics[name] = 0.0
        return metrics
