"""Our end of the process that hosts an FMU."""

import pickle
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from simhitch.contract import SimulatorError
from simhitch.processes.children import Child, ChildDiedError
from simhitch.sources.fmu.host import Instance, serve
from simhitch.sources.fmu.settings import Settings

_LEAST_STARTUP = 60.0
_STDERR = 2


class FmuProcess(Child):
    """It starts loading at once. After a failure it is closed, since the FMU cannot be trusted."""

    def __init__(
        self, path: Path, read: list[str], structure: Mapping[str, Any], settings: Settings
    ) -> None:
        folder = tempfile.mkdtemp(prefix="simhitch-fmu-")
        load = partial(Instance, path, Path(folder), read, structure, settings)
        super().__init__(partial(serve, load), output=_STDERR, scratch=folder)
        self._deadline = settings.deadline
        self._is_loaded = False

    def call(self, method: str, values: dict[str, list[Any]]) -> dict[str, Any]:
        if not self._is_loaded:
            self._reply("loading", max(self._deadline, _LEAST_STARTUP))
            self._is_loaded = True
        self.send_bytes(pickle.dumps((method, values)))
        return self._reply(f"a {method}", self._deadline)

    def _reply(self, what: str, seconds: float) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = self.receive(seconds)
        except TimeoutError:
            advice = "if it is only slow, raise the option deadline"
            cause = f"has not finished {what} after {seconds:g} s ({advice})"
        except ChildDiedError as death:
            cause = f"crashed in {what} (its process {death})"
        else:
            if "error" not in reply:
                return reply
            said = f"; it says: {' | '.join(reply['log'])}" if reply["log"] else ""
            cause = f"failed in {what}: {reply['error'].rstrip('.')}{said}"
        self.close(grace=0)
        raise SimulatorError(f"the FMU {cause}")
