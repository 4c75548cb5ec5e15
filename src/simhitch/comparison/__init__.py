"""Runs several controllers on the same episodes, and reports how they differ."""

from simhitch.comparison.report import write_report
from simhitch.comparison.results import Comparison, Difference, Result
from simhitch.comparison.run import compare

__all__ = ["Comparison", "Difference", "Result", "compare", "write_report"]
