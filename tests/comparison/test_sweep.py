import numpy as np
import pytest

import simhitch
from simhitch import InputError
from tests.comparison.menagerie import Tank, hold
from tests.comparison.plants import Pair, follow, overdo
from tests.comparison.test_report import charts


def outcomes(comparison, controller=0):
    points = comparison.to_json()["sweep"]["points"]
    return {
        tuple(each["at"].values()): each["controllers"][controller]["outcome"] for each in points
    }


def test_an_option_is_swept_to_where_the_controller_stops_working(tmp_path):
    comparison = simhitch.compare(
        Pair, follow, "random", episodes=2, hold=40, sweep="gain=0.5:2.5:5", out=tmp_path
    )
    assert list(outcomes(comparison).values()) == [
        "misses its set point",
        "holds",
        "breaks ceiling",
        "breaks ceiling",
        "crashes",
    ]
    assert "holds at 1, breaks ceiling from 1.5 to 2, crashes at 2.5" in str(comparison)
    assert "'reward' is nan" in str(comparison)
    drawn = charts(tmp_path / "report.html")["Where each controller holds"]
    assert {"gain", "follow", "breaks ceiling"} <= drawn and "random" not in drawn


def test_with_nothing_declared_the_return_tells_where_it_stops_working():
    class Windy(simhitch.Model):
        x, push = simhitch.observed(0, 1), simhitch.control(0, 1)
        horizon, wind = 1, 0

        def start(self, rng):
            self.x = rng.random()

        def advance(self, rng):
            pass

        def reward(self):
            return -1 - 0.1 * self.x - self.wind**2

    comparison = simhitch.compare(Windy, lambda _: 0, sweep={"wind": (0, 1, 3)})
    assert list(outcomes(comparison).values()) == ["holds", "holds", "degrades"]


def test_each_point_of_a_start_is_a_comparison_from_that_start():
    sweep = simhitch.compare(Tank, hold, sweep={"level": (0.2, 1.8, 3)}).sweep
    for point, level in zip(sweep.points, (0.2, 1, 1.8), strict=True):
        alone = simhitch.compare(Tank, hold, starts=[level], episodes=20)
        np.testing.assert_array_equal(point.results[0].returns, alone["hold"].returns)


def test_an_entry_of_an_array_and_an_option_together(tmp_path):
    options = {"episodes": 3, "hold": 5, "spread": 1}
    sweep = ["y[0]=0:8:2", "tau=1:2:2"]
    comparison = simhitch.compare(Pair, follow, overdo, sweep=sweep, out=tmp_path, **options)
    assert list(outcomes(comparison)) == [(0, 1), (0, 2), (8, 1), (8, 2)]
    drawn = [comparison.episode(number)["observation.y[1]"][0] for number in range(3)]
    alone = simhitch.compare(Pair, follow, starts=[[8, each] for each in drawn], tau=1, **options)
    found = comparison.sweep.points[2].results[0]
    np.testing.assert_array_equal(found.returns, alone["follow"].returns)
    assert {"y[0] (m)", "tau"} <= charts(tmp_path / "report.html")["Where each controller holds"]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("gian=1:2", r"cannot sweep 'gian'.*start fields are y.*did you mean 'gain'"),
        ("y[2]=1:2", "no such entry"),
        ("gain=1", "NAME=LOW:HIGH"),
        ("gain=0,5:2", "NAME=LOW:HIGH"),
        ("gain=2:1", "must go up"),
        ("gain=1:nan", "must go up"),
        ("gain=1:2:1000000", "from 2 to 101"),
        (["gain=1:2", "gain=1:3"], "two different"),
        ({"gain": 3}, "needs"),
    ],
)
def test_a_wrong_sweep_is_refused_before_anything_runs(sweep, message):
    calls = []
    with pytest.raises(InputError, match=message):
        simhitch.compare(Pair, calls.append, sweep=sweep)
    assert not calls


def test_a_source_keeps_its_own_options_of_these_names():
    class Radar(Tank):
        sweep = episode = 0

        def reward(self):
            return self.sweep + self.episode

    comparison = simhitch.compare(Radar, hold, episodes=1, sweep=2, episode=5)
    assert comparison["hold"].mean == 30 * 7 and comparison.sweep is None
