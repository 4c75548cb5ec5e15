"""Moved to `stepping.episodes`."""

from simhitch.stepping.episodes import episode_columns, steps_within

__all__ = ["episode_columns", "steps_within"]
