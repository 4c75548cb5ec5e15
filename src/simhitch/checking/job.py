"""Moved to `checking.request`."""

from simhitch.checking.request import Request as Job

__all__ = ["Job"]
