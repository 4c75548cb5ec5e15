"""Drives one world of a single-agent simulator by field name."""

from types import SimpleNamespace

import numpy as np

from simhitch.contract import AGENT, Actions


def reset(simulator, seed=0, **start):
    return _seen(simulator.reset([0], [seed], {name: [each] for name, each in start.items()}))


def step(simulator, **action):
    values = {name: [each] for name, each in action.items()}
    return _seen(simulator.step({AGENT: Actions(np.array([0]), np.array([0]), values)}))


def _seen(frame):
    rows = frame.rows[AGENT]
    return SimpleNamespace(
        **{name: column[0].tolist() for name, column in rows.observation.items()},
        status=rows.status[0],
        reward=rows.reward[0],
        time=frame.time[0],
        hints={name: column[0].tolist() for name, column in rows.hints.items()},
        metrics={name: column[0] for name, column in frame.metrics.items()},
    )
