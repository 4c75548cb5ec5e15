"""A simulator learned from data: its models and its file. It runs on NumPy alone."""

from simhitch.twin.file import is_twin, load_twin, save_twin, twin_of
from simhitch.twin.simulator import OUTSIDE, SPARE, TRAINING, TwinSimulator, open_twin
from simhitch.twin.twin import Twin

__all__ = [
    "OUTSIDE",
    "SPARE",
    "TRAINING",
    "Twin",
    "TwinSimulator",
    "is_twin",
    "load_twin",
    "open_twin",
    "save_twin",
    "twin_of",
]
