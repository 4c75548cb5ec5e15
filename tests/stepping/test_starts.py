import dataclasses

import numpy as np
import pandas as pd
import pytest

from simhitch import Choice, InputError, Integer, MendWarning, Real
from simhitch.contract import Spec
from simhitch.stepping.starts import make_plan

SPEC = Spec.single("tank", {"x": Real()}, {"u": Real()}, start={"T": Real(40, 60), "h": Real(0, 1)})
STARTS = {"T": [50, 70], "h": [0.5, 0.25]}
ROWS = np.transpose(list(STARTS.values()))


def start(starts, episodes=None, **fields):
    spec = dataclasses.replace(SPEC, start=fields) if fields else SPEC
    plan = make_plan(spec, 0, episodes, starts, default=10)
    assert all(len(each) == len(plan.episodes) for each in plan.start.values())
    return {name: each.tolist() for name, each in plan.start.items()}


def test_random_starts_are_left_to_the_simulator():
    assert start(None) == start("random") == {}
    assert make_plan(SPEC, 0, None, None, default=10).episodes == range(10)


def test_every_form_gives_the_same_starts(tmp_path):
    frame = pd.DataFrame({"h": STARTS["h"], "other": [7, 8], "T": STARTS["T"]})
    frame.to_csv(tmp_path / "s.csv", sep=";", decimal=",")
    np.save(tmp_path / "s.npy", ROWS)
    np.save(tmp_path / "named.npy", frame.to_records())
    for each in (STARTS, ROWS, ROWS.tolist(), frame, *tmp_path.iterdir()):
        assert start(each) == STARTS


def test_episodes_takes_the_first_starts_or_goes_round_again():
    assert start(STARTS, 1)["T"] == [50]
    assert start(STARTS, 5)["T"] == [50, 70, 50, 70, 50]


def test_a_grid_is_even_and_includes_the_bounds():
    expected = {"T": [40] * 3 + [50] * 3 + [60] * 3, "h": [0, 0.5, 1] * 3}
    assert start("grid") == start("grid:3") == start("grid", 15) == expected
    assert len(start("grid", 16)["T"]) == 16


def test_a_grid_takes_each_choice_and_each_whole_number_once():
    grid = start("grid:9", n=Integer(0, 2), mode=Choice(2, first=1))
    assert grid == {"n": [0, 0, 1, 1, 2, 2], "mode": [1, 2] * 3}


def test_a_data_frame_is_read_as_its_file_would_be():
    frame = pd.DataFrame({"T": STARTS["T"], "Level (m)": STARTS["h"]})
    fields = {"T": Real(), "level": Real(unit="m")}
    for each in (frame, frame.set_index("T")):
        assert start(each, **fields) == {"T": STARTS["T"], "level": STARTS["h"]}
    with pytest.raises(InputError, match="no column 'h', but has 'Level"):
        start(frame)
    with pytest.raises(InputError, match="row 2: 'T' is 'nan'"):
        start(pd.DataFrame({"T": [1, None], "h": 0}))
    thirds = np.float32([[1, 2], [4, 5]]) / 3
    for each in ({"x": list(thirds)}, {"x[0]": thirds[:, 0], "x[1]": thirds[:, 1]}):
        assert start(pd.DataFrame(each), x=Real(shape=(2,))) == {"x": thirds.tolist()}


def test_a_column_left_out_is_noted_and_one_misnamed_is_refused(tmp_path):
    (path := tmp_path / "s.csv").write_text("id,h,note\n1,0.5,low\n")
    with pytest.warns(MendWarning, match="no column 'T', so the simulator chooses"):
        assert start(path) == {"h": [0.5]}
    path.write_text("id,h,Temp\n1,0.5,50\n")
    with pytest.raises(InputError, match="no column 'T', but has 'Temp'"):
        start(path)


@pytest.mark.parametrize(
    ("starts", "episodes", "message"),
    [
        ("gird", None, "did you mean 'grid'"),
        ("grid", 3, "smallest grid of starts has 4"),
        ("grid:1", None, "at least 2"),
        ("grid:100000", None, "more than 10,000,000"),
        ("missing.csv", None, "unknown file"),
        ({"t": [1]}, None, "did you mean 'T'"),
        ({"T": [1], "h": [1, 2]}, None, "one value of each field"),
        ([[1, 2], [1, np.nan]], None, r"starts\[1\]: 'h' is nan"),
        (np.zeros((4, 3)), None, r"shape \(4, 3\), but each row must hold 2 numbers: T, h"),
        (None, 0, "episodes must be a whole number"),
    ],
)
def test_bad_starts_are_refused(starts, episodes, message):
    with pytest.raises(InputError, match=message):
        start(starts, episodes)


def test_starts_need_fields_and_a_grid_needs_bounds():
    with pytest.raises(InputError, match="'x' has none"):
        start("grid", x=Real(0))
    with pytest.raises(InputError, match="declares no start fields"):
        make_plan(dataclasses.replace(SPEC, start={}), 0, None, "grid", 10)


def test_a_pickle_in_a_npy_file_is_not_loaded(tmp_path):
    np.save(tmp_path / "s.npy", np.array([{}], object))
    with pytest.raises(InputError, match="not a NumPy array of numbers"):
        start(tmp_path / "s.npy")
