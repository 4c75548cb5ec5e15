"""Runs any source in supervised processes, so that a long run survives its simulator."""

from simhitch.running.workers.pool import Pool
from simhitch.running.workers.replaying import replay

__all__ = ["Pool", "replay"]
