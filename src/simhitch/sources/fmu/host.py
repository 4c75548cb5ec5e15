"""Runs one FMU in a process of its own, so that a crash or a hang in it can be survived."""

import math
import os
import pickle
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

_WARNING, _DISCARD = 1, 2
_LAST_SUCCESSFUL_TIME, _TERMINATED = 2, 3


class _Instance:
    def __init__(self, path: str, folder: str, read: list[str], settings: dict[str, Any]) -> None:
        import fmpy

        fmpy.extract(path, folder)
        description = fmpy.read_model_description(folder, validate=False)
        self._variables = {each.name: each for each in description.modelVariables}
        self._is_fmi2 = description.fmiVersion == "2.0"
        self._settings = settings
        self._read = self._by_type(read)
        self._is_used = False
        self._fmu = fmpy.instantiate_fmu(
            folder,
            description,
            "CoSimulation",
            debug_logging=True,  # or else many FMUs do not say why they fail
            logger=_log,
            require_functions=False,
        )

    def reset(self, values: Mapping[str, Any]) -> dict[str, Any]:
        fmu, settings = self._fmu, self._settings
        if self._is_used and settings["restart"] == "reset":
            fmu.reset()
        elif self._is_used:
            self.release()
            callback = {"callbacks": fmu.callbacks} if self._is_fmi2 else {"logMessage": _log}
            fmu.instantiate(loggingOn=True, **callback)
        self._is_used, self._substeps = True, 0

        inputs = {n: v for n, v in values.items() if self._variables[n].causality == "input"}
        self._set({name: value for name, value in values.items() if name not in inputs})
        experiment = {"tolerance": settings["tolerance"], "startTime": settings["start_time"]}
        if self._is_fmi2:
            fmu.setupExperiment(**experiment)
        fmu.enterInitializationMode(**({} if self._is_fmi2 else experiment))
        self._set(inputs)
        fmu.exitInitializationMode()
        return self._report(settings["start_time"], False)

    def step(self, values: Mapping[str, Any]) -> dict[str, Any]:
        self._set(values)
        start_time, count = self._settings["start_time"], self._settings["substeps"]
        size = self._settings["step_size"] / count
        for _ in range(count):
            # Multiplied and not summed, so that rounding does not build up.
            ended_at = self._advance(start_time + self._substeps * size, size)
            self._substeps += 1
            if ended_at is not None:
                return self._report(ended_at, True)
        return self._report(start_time + self._substeps * size, False)

    def release(self) -> None:
        """Frees the instance but keeps the library, which many cannot load a thousand times."""
        with suppress(Exception):  # one that has ended itself may refuse
            self._fmu.terminate()
        free = self._fmu.fmi2FreeInstance if self._is_fmi2 else self._fmu.fmi3FreeInstance
        free(self._fmu.component)

    def _advance(self, time: float, size: float) -> float | None:
        """One communication step. If the model ends the simulation, the time at which it does."""
        fmu = self._fmu
        if not self._is_fmi2:
            _, has_ended, _, reached = fmu.doStep(time, size)
            return max(time, float(reached)) if has_ended else None
        try:
            fmu.doStep(time, size)
        except Exception as error:
            if getattr(error, "status", None) != _DISCARD or not self._has_terminated():
                raise
            with suppress(Exception):
                return max(time, float(fmu.getRealStatus(_LAST_SUCCESSFUL_TIME)))
            return time
        return None

    def _has_terminated(self) -> bool:
        with suppress(Exception):
            return bool(self._fmu.getBooleanStatus(_TERMINATED))
        return False

    def _by_type(self, names: Iterable[str]) -> dict[str, list[Any]]:
        """The variables that each of the FMU's getters and setters handles."""
        groups = defaultdict(list)
        enumeration = "Integer" if self._is_fmi2 else "Int64"
        for variable in map(self._variables.__getitem__, names):
            groups[enumeration if variable.type == "Enumeration" else variable.type].append(
                variable
            )
        return groups

    def _set(self, values: Mapping[str, Any]) -> None:
        for kind, group in self._by_type(values).items():
            flat = [number for each in group for number in values[each.name]]
            getattr(self._fmu, f"set{kind}")([each.valueReference for each in group], flat)

    def _report(self, time: float, has_ended: bool) -> dict[str, Any]:
        values = {}
        for kind, group in self._read.items():
            sizes = [math.prod(each.shape or ()) for each in group]
            count = {} if self._is_fmi2 else {"nValues": sum(sizes)}
            references = [each.valueReference for each in group]
            flat = getattr(self._fmu, f"get{kind}")(references, **count)
            for each, size in zip(group, sizes, strict=True):
                values[each.name], flat = flat[:size], flat[size:]
        return {"values": values, "time": time, "ended": has_ended}


_complaints: deque[str] = deque(maxlen=3)


def _log(*arguments: Any) -> None:
    status, _, message = arguments[-3:]
    if status >= _WARNING and message:
        _complaints.append(" ".join(message.decode("utf-8", "replace").split())[:600])


def serve(opening: tuple[Any, ...], connection: Connection) -> None:
    """Loads the FMU, and answers each request until the parent hangs up or the FMU fails."""
    try:
        instance = _Instance(*opening)
        reply: dict[str, Any] = {}
        with suppress(EOFError, ConnectionError):
            while True:
                connection.send_bytes(pickle.dumps(reply))
                method, values = connection.recv()
                _complaints.clear()
                reply = getattr(instance, method)(values)
    except Exception as error:  # FMPy raises the base class
        connection.send({"error": str(error), "log": list(_complaints)})
    else:
        instance.release()  # which may give back a licence
    finally:
        os._exit(0)  # some FMUs crash when their library is unloaded
