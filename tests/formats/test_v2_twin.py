"""A twin that was saved with the first version of its format opens whole, and runs as it did."""

import json
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch.contract import AGENT, Actions

FOLDER = Path(__file__).parent / "v2"


def episodes(path):
    worlds, trace = np.arange(2), []
    with simhitch.make(path, worlds=2, models="training") as simulator:
        simulator.reset(worlds, worlds)
        for valve in (50.0, 60.0, 95.0, 95.0, 40.0, 40.0):
            actions = Actions(worlds, 0 * worlds, {"valve": np.full(2, valve)})
            frame = simulator.step({AGENT: actions})
            rows = frame.rows[AGENT]
            trace.append([rows.reward, *rows.observation.values(), *frame.metrics.values()])
    return np.array(trace)


def test_it_runs_as_it_did():
    stored = np.array(json.loads((FOLDER / "heater.twin.json").read_text()))
    assert episodes(FOLDER / "heater.twin") == pytest.approx(stored, rel=1e-4, abs=1e-5)
