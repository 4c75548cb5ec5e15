"""Runs one FMU in a process of its own, so that a crash or a hang in it can be survived."""

import ctypes
import math
import os
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from simhitch.sources.fmu.description import items_of, read_description, resize
from simhitch.sources.fmu.settings import Settings
from simhitch.sources.fmu.workspace import enter_own_folder, unpack

_WARNING, _DISCARD = 1, 2
_LAST_SUCCESSFUL_TIME, _TERMINATED = 2, 3


class Instance:
    def __init__(
        self,
        path: Path,
        folder: Path,
        read: list[str],
        structure: Mapping[str, Any],
        settings: Settings,
    ) -> None:
        import fmpy.fmi1
        import fmpy.fmi2
        import fmpy.fmi3

        description = read_description(path)
        resize(description, structure)
        self._variables = {each.name: each for each in description.modelVariables}
        self._is_fmi2 = description.fmiVersion == "2.0"
        self._settings = settings
        self._read = self._by_type(read)
        self._is_used = False
        unpack(path, folder / "fmu")
        enter_own_folder(folder / "work")
        fmpy.fmi1.cdll = ctypes.LibraryLoader(_PartialLibrary)
        self._fmu = (fmpy.fmi2.FMU2Slave if self._is_fmi2 else fmpy.fmi3.FMU3Slave)(
            guid=description.guid,
            modelIdentifier=description.coSimulation.modelIdentifier,
            unzipDirectory=str(folder / "fmu"),
            instanceName=f"{description.coSimulation.modelIdentifier[:80]}_{os.getpid()}",
        )
        self._logging = {"callbacks": _fmi2_callbacks()} if self._is_fmi2 else {"logMessage": _log}
        self._instantiate()

    def reset(self, values: Mapping[str, Any]) -> dict[str, Any]:
        fmu, settings = self._fmu, self._settings
        if self._is_used and settings.restart == "instance":
            self.release()
            self._instantiate()
        elif self._is_used and fmu.reset():
            raise RuntimeError("its own reset gave a warning")
        self._is_used, self._substeps = True, 0

        by_causality: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in values.items():
            by_causality[self._variables[name].causality][name] = value
        if structure := by_causality.pop("structuralParameter", None):
            fmu.fmi3EnterConfigurationMode(fmu.component)
            self._set(structure)
            fmu.fmi3ExitConfigurationMode(fmu.component)
        inputs = by_causality.pop("input", {})
        for each in by_causality.values():
            self._set(each)
        experiment = {
            "tolerance": settings.tolerance,
            "startTime": settings.start_time,
            "stopTime": settings.stop_time,
        }
        if self._is_fmi2:
            fmu.setupExperiment(**experiment)
        fmu.enterInitializationMode(**({} if self._is_fmi2 else experiment))
        self._set(inputs)
        fmu.exitInitializationMode()
        return self._report(settings.time_after(0), False)

    def step(self, values: Mapping[str, Any]) -> dict[str, Any]:
        self._set(values)
        settings = self._settings
        for _ in range(settings.substeps):
            ended_at = self._advance(settings.time_after(self._substeps), settings.substep_size)
            self._substeps += 1
            if ended_at is not None:
                return self._report(ended_at, True)
        return self._report(settings.time_after(self._substeps), False)

    def release(self) -> None:
        """Frees the instance but keeps the library, which many cannot load a thousand times."""
        with suppress(Exception):  # one that has ended itself may refuse
            self._fmu.terminate()
        free = self._fmu.fmi2FreeInstance if self._is_fmi2 else self._fmu.fmi3FreeInstance
        free(self._fmu.component)

    def _instantiate(self) -> None:
        """Without logging, many FMUs do not say why they fail."""
        self._fmu.instantiate(loggingOn=True, **self._logging)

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
            flat = [_legal(each, value) for each in group for value in values[each.name]]
            getattr(self._fmu, f"set{kind}")([each.valueReference for each in group], flat)

    def _report(self, time: float, has_ended: bool) -> dict[str, Any]:
        values = {}
        for kind, group in self._read.items():
            sizes = [math.prod(each.shape or ()) for each in group]
            count = {} if self._is_fmi2 else {"nValues": sum(sizes)}
            references = [each.valueReference for each in group]
            flat = getattr(self._fmu, f"get{kind}")(references, **count)
            if self._is_fmi2 and kind == "String":
                flat = [(each or b"").decode(errors="replace") for each in flat]
            elif kind == "Boolean":  # any number but 0 is true in C
                flat = list(map(bool, flat))
            for each, size in zip(group, sizes, strict=True):
                values[each.name], flat = flat[:size], flat[size:]
        return {"values": values, "time": time, "ended": has_ended}


def _legal(variable: Any, value: Any) -> Any:
    """A number in a gap of an enumeration becomes the nearest item."""
    if variable.type != "Enumeration":
        return value
    return min(items_of(variable), key=lambda item: abs(item - value), default=value)


class _PartialLibrary(ctypes.CDLL):
    """FMPy looks up every function of the standard. One that is missing fails only if called."""

    def __getattr__(self, name: str) -> Any:
        def missing(*arguments: Any) -> None:
            raise NotImplementedError(f"it has no function {name}")

        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("fmi"):
                return missing
            raise


def _fmi2_callbacks() -> Any:
    import fmpy
    from fmpy import fmi2

    callbacks = fmi2.fmi2CallbackFunctions()
    callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(_log)
    callbacks.allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(fmpy.calloc)
    callbacks.freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(fmpy.free)
    with suppress(Exception):  # it fills in printf's arguments, and is not built everywhere
        from fmpy.logging import addLoggerProxy

        addLoggerProxy(ctypes.byref(callbacks))
    return callbacks


_complaints: deque[str] = deque(maxlen=3)


def _log(*arguments: Any) -> None:
    status, _, message = arguments[-3:]
    if status >= _WARNING and message:
        _complaints.append(" ".join(message.decode("utf-8", "replace").split())[:600])


def serve(load: Callable[[], Instance], connection: Connection) -> None:
    """Loads the FMU, and answers each request until the parent hangs up or the FMU fails."""
    try:
        instance = load()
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
