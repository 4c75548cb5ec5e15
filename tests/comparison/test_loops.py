import json

import numpy as np
import pytest
from pytest import approx

import simhitch
from simhitch import InputError
from simhitch.comparison import playing, trajectories
from simhitch.comparison.loops import measure_loop
from tests.comparison.menagerie import Tank, flood, hold
from tests.comparison.plants import Pair, Spring, follow, overdo


def figures(comparison, controller=0):
    return json.loads(json.dumps(comparison.to_json()))["controllers"][controller]


def test_first_order_steps_up_and_down_in_an_array():
    found = figures(simhitch.compare(Pair, follow, episodes=3, worlds=2))
    steps = np.abs(np.diff(Pair.TARGETS, axis=0, prepend=0))
    for entry in range(2):
        loop = found["loops"][f"y[{entry}]"]
        assert loop["iae"]["mean"] == approx(2 * steps[:, entry].sum(), rel=2e-3)
        assert loop["overshoot"]["worst"] == 0
        for figure in ("mean", "median", "worst"):
            assert loop["settling_time"][figure] == approx(2 * np.log(20), rel=2e-3)
        assert loop["offset"]["worst"] == approx(steps[:, entry].max() * np.exp(-15), rel=1e-3)
        assert found["travel"][f"u[{entry}]"]["mean"] == approx(steps[1:, entry].sum())
    assert found["cost_per_step"]["mean"] == approx(-found["mean"] / 360)


@pytest.mark.parametrize("damping", [0.2, 0.5, 0.8])
def test_a_second_order_step_down_to_a_constant_set_point(damping):
    found = figures(simhitch.compare(Spring, lambda _: 3, episodes=1, damping=damping))
    loop, ringing = found["loops"]["x"], np.sqrt(1 - damping**2)
    time = np.linspace(0, 50, 500_001)
    error = np.abs(np.exp(-damping * time) * np.sin(ringing * time + np.arccos(damping)) / ringing)
    assert loop["overshoot"]["mean"] == approx(np.exp(-np.pi * damping / ringing), rel=1e-3)
    assert loop["settling_time"]["mean"] == approx(time[error > 0.05][-1], abs=2e-3)
    assert loop["iae"]["mean"] == approx(2 * np.trapezoid(error, time), rel=1e-3)


def test_a_wrong_gain_leaves_an_offset_never_settles_and_crosses_the_limit():
    comparison = simhitch.compare(Pair, follow, overdo, "random", episodes=8)
    good, bad = figures(comparison), figures(comparison, 1)
    loop = bad["loops"]["y[0]"]
    assert (loop["offset"]["median"], loop["offset"]["worst"]) == approx((1, 2), rel=1e-4)
    assert (loop["settling_time"]["worst"], loop["settling_time"]["unsettled"]) == (30, 1)
    assert good["limits"]["ceiling"]["rate"] == 0 and bad["limits"]["ceiling"]["rate"] == 1
    assert good["limits"]["ceiling"]["interval"] == approx([0, 1 - 0.025 ** (1 / 8)])
    assert bad["limits"]["ceiling"]["worst_excess"] == approx(1, rel=1e-4)
    text = str(comparison)
    assert "> 30 (100% never)" in text and "y[0]: IAE (m s)" in text and "broken" in text
    assert text.count("random") == 1


def loop_of(value, setpoint):
    rows = np.arange(len(value))
    return measure_loop(0 * rows, rows == 0, 1.0 * rows, np.array(value), np.array(setpoint))


def test_lagging_behind_an_earlier_step_is_no_overshoot():
    loop = loop_of([0.0, 1, 2, 3, 4, 5, 6, 7, 7], [10.0] * 4 + [7] * 5)
    assert loop.figures["overshoot"].greatest == 0


def test_a_step_after_the_first_sample_counts():
    loop = loop_of([0.0, 0, 1.2, 1, 1], [0.0, 1, 1, 1, 1])
    assert loop.figures["overshoot"].mean == approx(0.2)
    assert loop.figures["settling_time"].mean == approx(1.75)


def test_a_ramp_and_a_disturbance_have_an_error_but_no_step():
    ramp = loop_of(np.arange(9.0) - 0.5, np.arange(9.0))
    assert (ramp.figures["iae"].mean, ramp.figures["offset"].mean) == (4, 0.5)
    disturbed = loop_of([1.0, 1, 3, 1, 1.5], [1.0] * 5)
    assert (disturbed.figures["iae"].mean, disturbed.figures["offset"].mean) == (2.25, 0.5)
    assert np.isnan([each.figures["overshoot"].mean for each in (ramp, disturbed)]).all()


def test_tiny_steps_and_one_cut_short_by_the_end_are_left_out():
    value = [0.0, 1, 1, 1, 1, 1, 1.04, 1.01, 1.01, 1.01, 1.01, 1.1, 1.2]
    loop = loop_of(value, [1.0] * 5 + [1.01] * 5 + [3] * 3)
    assert (loop.figures["overshoot"].greatest, loop.figures["offset"].greatest) == (0, 0)


def test_figures_and_episodes_do_not_depend_on_what_is_kept(monkeypatch):
    def run(worlds):
        return simhitch.compare(Pair, follow, overdo, episodes=7, worlds=worlds, hold=9, spread=1)

    whole = run(7)
    monkeypatch.setattr(trajectories, "_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(playing, "_MOST_KEPT", 0)
    pieces = run(3)
    assert whole["follow"].trajectories and not pieces["follow"].trajectories
    assert whole.to_json() == pieces.to_json()
    assert whole.episode("worst").equals(pieces.episode("worst"))


def test_an_episode_as_a_data_frame():
    comparison = simhitch.compare(Pair, follow, overdo, episodes=4, hold=2, spread=1)
    frame = comparison.episode(2)
    rows = frame[frame.controller == "overdo"]
    assert rows.time.tolist() == [0.25 * step for step in range(7)]
    assert rows["setpoint.y[1]"].tolist() == [-1, -1, 3, 3, 1, 1, -1]
    np.testing.assert_equal(rows["action.u[1]"].values, [-1.5, -1.5, 4.5, 4.5, 1.5, 1.5, np.nan])
    assert rows.reward.sum() == approx(comparison["overdo"].returns[2])
    worst = comparison.episode("worst").groupby("controller").reward.sum()
    assert worst["follow"] == approx(comparison["follow"].returns.min())
    with pytest.raises(InputError, match="no episode 4; they run from 0 to 3"):
        comparison.episode(4)


def test_it_says_when_episodes_that_ended_early_flatter_a_figure():
    assert "ended early" in str(simhitch.compare(Tank, hold, flood, episodes=2))
    assert "ended early" not in str(simhitch.compare(Tank, hold, episodes=2))
