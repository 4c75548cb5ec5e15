"""Finds the best numbers for a classical controller, and reports on them."""

from simhitch.tuning.result import Tuning
from simhitch.tuning.run import tune

__all__ = ["Tuning", "tune"]
