"""The controllers that come with the flock."""

import numpy as np

from simhitch.contract import Controller, Rows, Values


class Rule(Controller):
    """Three terms: room from the nearest neighbour, room from all, and their mean velocity."""

    def act(self, role: str, rows: Rows) -> Values:
        seen = _summary(rows.observation) if "neighbours" in rows.observation else rows.observation
        steer = 0.3 * seen["nearest_spacing"] + seen["mean_spacing"] + 2 * seen["mean_velocity"]
        return {"steer": steer.clip(-1, 1)}


class Idle(Controller):
    """Does nothing."""

    def act(self, role: str, rows: Rows) -> Values:
        return {"steer": np.zeros((len(rows), 2))}


def _summary(seen: Values) -> Values:
    """The flock puts the nearest neighbour in the first slot, and zeros in the empty ones."""
    counts = np.maximum(seen["neighbours"], 1)[:, None]
    return {
        "nearest_spacing": seen["neighbours.spacing"][:, 0],
        "mean_spacing": seen["neighbours.spacing"].sum(axis=1) / counts,
        "mean_velocity": seen["neighbours.velocity"].sum(axis=1) / counts,
    }
