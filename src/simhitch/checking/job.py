"""What a check is asked to do."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simhitch.checking.guard import Call


@dataclass(frozen=True)
class Job:
    source: Any
    options: Mapping[str, Any]
    budget: float
    timeout: float
    library: str | None = None
    for_training: bool = False
    """Whether to look only for errors, and to send actions as the adapters do."""
    fatal: tuple[Call, ...] = ()
    """Calls that ended an earlier process. Episodes stop short of them."""
    skipped: tuple[str, ...] = ()
    """Rules whose experiments ended an earlier process."""

    @property
    def name(self) -> str:
        if isinstance(self.source, str | os.PathLike):
            return os.fspath(self.source)
        inner = getattr(self.source, "unwrapped", self.source)
        return str(getattr(self.source, "__name__", type(inner).__name__))
