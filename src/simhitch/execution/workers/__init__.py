"""Runs any source in supervised processes, so that a long run survives its simulator."""

from simhitch.execution.workers.pool import Pool
from simhitch.execution.workers.replaying import replay

__all__ = ["Pool", "replay"]
