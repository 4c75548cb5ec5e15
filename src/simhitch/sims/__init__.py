"""The built-in simulators."""

BUILT_INS = {"reactor": "Reactor", "flock": "Flock", "routing": "Routing"}
"""Each package here, and its simulator class. Naming them does not import Numba."""
