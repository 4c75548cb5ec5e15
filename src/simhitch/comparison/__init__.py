"""Runs several controllers on the same episodes, and reports how they differ."""

from simhitch.comparison.comparison import Comparison
from simhitch.comparison.report import write_report
from simhitch.comparison.results import Difference, Result
from simhitch.comparison.run import compare
from simhitch.comparison.section import Section
from simhitch.comparison.verdict import Verdict, judge

__all__ = [
    "Comparison",
    "Difference",
    "Result",
    "Section",
    "Verdict",
    "compare",
    "judge",
    "write_report",
]
