"""What a check is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simhitch.checking.guard import Call
from simhitch.files.strict_json import name_of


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
        return name_of(self.source)
