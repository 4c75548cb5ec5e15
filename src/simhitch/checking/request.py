"""What a check is asked to do."""

from dataclasses import dataclass

from simhitch.checking.guard import Call
from simhitch.sources.source import Source


@dataclass(frozen=True)
class Request:
    source: Source
    budget: float
    timeout: float
    library: str | None = None
    for_training: bool = False
    """Whether to look only for errors, and to send actions as the adapters do."""
    fatal: tuple[Call, ...] = ()
    """Calls that ended an earlier process. Episodes stop short of them."""
    skipped: tuple[str, ...] = ()
    """Rules whose experiments ended an earlier process."""
