"""One instance of an FMU as a world."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    TRUNCATED,
    InputError,
    SimulatorError,
    Spec,
)
from simhitch.modelling.values import at, constant
from simhitch.sources.fmu.process import FmuProcess
from simhitch.sources.fmu.settings import Settings
from simhitch.sources.outside import NO_REWARD, Outline, Selection, numbered
from simhitch.stepping.worlds import Record, SingleAgentWorld, TimeStep


class FmuWorld(SingleAgentWorld):
    waits = True

    def __init__(
        self,
        path: Path,
        settings: Settings,
        lengths: Mapping[str, int],
        outline: Outline,
        spec: Spec,
        selection: Selection | None,
    ) -> None:
        self.spec = spec
        self._path = path.resolve()
        self._settings = settings
        self._lengths = lengths
        self._outline = outline
        self._role = spec.roles[AGENT]
        self._has_task = selection is not None
        selection = selection or Selection()
        self._fixed = outline.fixed("action", selection.action) | outline.fixed(
            "start", selection.start
        )
        self._held = _flat(outline.fixed("action", selection.action))
        self._steps: int | None = None
        self._process = self._start()

    def reset(self, seed: int, start: Record) -> TimeStep:
        for name, value in start.items():
            with at(f"start {name}"):
                constant(self.spec.start[name], value)
                if name in self._lengths and value != self._lengths[name]:
                    raise InputError(
                        "it is the length of an array, which cannot differ between episodes; fix"
                        f" it in a task file's [start], as in {name} = {value}"
                    )
        values = self._fixed | self._outline.written("start", self.spec.start, start)
        if self._settings.seed_parameter:
            values.setdefault(self._settings.seed_parameter, seed % 2**31)
        # EnergyPlus ignores an input's start value, and takes 0 until it is set.
        self._unset = _flat(
            {
                name: each.default
                for name, each in self._outline.action.items()
                if each.usual and each.field and each.default and name not in values
            }
        )
        reply = self._restart(_flat(values))
        self._steps = 0
        return self._report(reply)

    def step(self, action: Record) -> TimeStep:
        if not self._process.is_open or self._steps is None:
            raise SimulatorError("the last call failed, so the FMU must be reset")
        if not self._has_task:
            self.mended(NO_REWARD)
        self._steps += 1
        values = _flat(self._outline.written("action", self._role.action, action))
        unset, self._unset = self._unset, {}
        return self._report(self._process.call("step", unset | self._held | values))

    def close(self) -> None:
        self._process.close()

    def _restart(self, values: dict[str, list[Any]]) -> Record:
        """Some FMUs cannot begin a second episode in one process."""
        if self._steps is None and self._process.is_open:
            return self._process.call("reset", values)
        if is_tried := self._process.is_open and self._settings.restart != "process":
            with suppress(SimulatorError):
                return self._process.call("reset", values)
        self._process.close()
        self._process = self._start()
        reply = self._process.call("reset", values)
        if is_tried:
            self._settings = dataclasses.replace(self._settings, restart="process")
            self.mended("it cannot start again in its process, so each episode gets a new one")
        return reply

    def _start(self) -> FmuProcess:
        read = list({**self._role.columns, **self.spec.metrics})
        return FmuProcess(self._path, read, self._lengths, self._settings)

    def _report(self, reply: Record) -> TimeStep:
        values = reply["values"]
        observation = {
            name: numbered(name, field, values[name][0])
            if self._outline.observation[name].field is None
            else np.reshape(values[name], field.shape)
            for name, field in self._role.columns.items()
        }
        status = TRUNCATED if self._steps == self.spec.horizon else DECIDING
        metrics = {name: values[name][0] for name in self.spec.metrics}
        status = TERMINATED if reply["ended"] else status
        return TimeStep(observation, 0.0, status, metrics=metrics, time=reply["time"])


def _flat(values: Record) -> dict[str, list[Any]]:
    return {name: np.ravel(value).tolist() for name, value in values.items()}
