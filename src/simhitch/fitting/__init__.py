"""`fit`: a twin from a dataset or a log, and a report on how far to trust it."""

from simhitch.fitting.run import fit

__all__ = ["fit"]
