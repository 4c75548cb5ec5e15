"""Conversions: other libraries' policies and plants' logs come in, code and datasets go out."""

from simhitch.exporting.run import export

__all__ = ["export"]
