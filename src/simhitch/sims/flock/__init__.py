"""Boids on an open plane, which must keep their distance, stay together and fly the same way."""

from simhitch.sims.flock.simulator import Flock

__all__ = ["Flock"]
