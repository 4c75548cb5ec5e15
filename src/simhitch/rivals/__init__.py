"""The classical controllers that are tuned for any source: `pid` and `constant`."""

from simhitch.rivals.defaults import default_rivals, with_numbers

__all__ = ["default_rivals", "with_numbers"]
