import re
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import simhitch
from simhitch import InputError, MendWarning
from simhitch.datasets import import_log
from tests.comparison import menagerie

TASK = """
reward = "rules.py:reward"
terminated = "rules.py:spilt"
[observation]
level = { low = 0, high = 2, unit = "m" }
[action]
inflow = { low = 0, high = 0.2 }
"""
RULES = """
def reward(level):
    return -abs(level - 1) - 50 * spilt(level)
def spilt(level):
    return level > 2
"""
MOMENTS = [datetime(2024, 2, 1, 23, 58) + timedelta(minutes=each) for each in range(4)]
LEVELS, INFLOWS = [0.5, 0.75, 1.25, 1.5], [0.2, 0.125, 0.1, 0.05]


def log(spelling="%Y-%m-%d %H:%M:%S", header="time,level,inflow", moments=MOMENTS):
    rows = zip(moments, LEVELS, INFLOWS, strict=True)
    return "\n".join([header, *(f"{at:{spelling}},{level},{flow}" for at, level, flow in rows), ""])


@pytest.fixture
def imported(tmp_path):
    def run(content, task=TASK):
        (tmp_path / "task.toml").write_text(task)
        (tmp_path / "rules.py").write_text(RULES)
        if isinstance(content, str):
            (path := tmp_path / "log.csv").write_text(content, encoding="utf-8")
        else:
            content.to_parquet(path := tmp_path / "log.parquet")
        dataset = import_log(path, tmp_path / "task.toml", tmp_path / "data", overwrite=True)
        return {name: column.tolist() for name, column in dataset.columns().items()}

    return run


@pytest.mark.parametrize(
    "content",
    [
        log(),
        log("%Y-%m-%dT%H:%M:%S+01:00", "Timestamp,LEVEL (m),Inflow"),
        log("%d/%m/%Y %H:%M"),
        log("%m/%d/%Y %I:%M:%S %p"),
        log("%Y/%m/%d %H:%M"),
        log("%Y%m%d%H%M%S"),
        log("%Y%m%dT%H%M%SZ"),
        log("%Y%m%d,%H:%M", "date,timestamp,level,inflow"),
        log("%y-%m-%d %H:%M"),
        log("%a %b %d %H:%M:%S UTC %Y"),
        log("%H:%M"),
        log("%I:%M %p"),
        log().replace("02-02 00:00", "02-01 24:00"),
        log().replace(",0.2\n", ",20%\n"),
        log("%d-%b-%y %H:%M:%S.000"),
        log('"%B %d, %Y %H:%M"'),
        log("%Y-%m-%d %H:%M CET"),
        log("%d/%m/%Y,%H:%M", "Date,Time,level,inflow"),
        log().replace(",0.05\n", ",\n"),  # the last action has no outcome
        "Tank 4\n\n" + log("%d_%m_%Y %H:%M").replace(",", ";").replace(".", ",").replace("_", "."),
        "time,level,inflow\n" + "\n".join(log().splitlines()[:0:-1]),  # the newest first
        "time,level,inflow\n0,0.5,0.2\n60,0.75,0.125\n120,1.25,0.1\n180,1.5,0.05\n",
        pd.DataFrame({"time": MOMENTS, "level": LEVELS, "inflow": INFLOWS, "tags": [{"a": 1}] * 4}),
    ],
)
def test_a_log_gives_the_same_dataset_however_it_was_saved(imported, content):
    assert imported(content) == {
        "episode": [0, 0, 0],
        "agent": [0, 0, 0],
        "step": [0, 1, 2],
        "time": [0, 60, 120],
        "observation.level": [0.5, 0.75, 1.25],
        "action.inflow": [0.2, 0.125, 0.1],
        "reward": [-0.25, -0.25, -0.5],
        "next_observation.level": [0.75, 1.25, 1.5],
        "terminated": [False, False, False],
        "truncated": [False, False, True],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log().replace("00:01:00", "00:00:10"), r"row 5: .* 0\.167 times the usual step"),
        (log().replace("00:01:00", "00:00:00"), "row 5: the time .* comes twice"),
        (log().replace("0.75", ""), "row 3: the cell of 'level' is empty"),
        (log().replace("0.125", "Bad Input"), "row 3: 'inflow' is 'Bad Input'"),
        (log().replace("23:59:00", "noon"), "row 3: .* is not a date or a time"),
        (log(header="time,levl,inflow"), "no column 'level'; is 'levl' a misspelling"),
        (log(header="time,level [cm],inflow"), "must be in m"),
        (log("%d/%m/%Y", moments=[datetime(2024, 1, n) for n in (1, 2, 3, 4)]), "day or the month"),
        ("time,level,inflow\n0,1,0\n", "holds no step"),
        (pd.DataFrame({"time": [0, 1], "level": [1, None], "inflow": 0}), "row 2: the cell of 'le"),
    ],
)
def test_a_fault_is_named_with_its_row_and_nothing_is_written(imported, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        imported(content)
    assert not (tmp_path / "data").exists()


def timed(times):
    """Each row's level is its place in the file, in hundredths."""
    rows = (f"{at},{row / 100},0\n" for row, at in enumerate(times.split(", ")))
    return "time,level,inflow\n" + "".join(rows)


def rows_and_episodes(steps):
    return [round(100 * each) for each in steps["observation.level"]], steps["episode"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ("06:00, 14:00, 22:00, 06:00, 14:00, 22:00, 06:00", 8 * 3600),
        ("23:00, 24:00, 01:00, 02:00", 3600),
        ("23:00:00, 24:00:00, 25:00:00, 26:00:00", 3600),
        ("59:58.0, 59:58.5, 59:59.0", 0.5),
        ("31.01.2025 23:00, 31.01.2025 24:00, 01.02.2025 01:00", 3600),
        ("12/01/2025 23:00, 13/01/2025 00:00, 13/01/2025 01:00", 3600),
        ("20250130, 20250131, 20250201, 20250202", 86_400),
        ("202412, 202501, 202502", 31 * 86_400),
        ("Dec-24, Jan-25, Feb-25", 31 * 86_400),
        ("Apr-29, Apr-30, May-01", 86_400),
        ("2025-10-26T02:30+02:00, 2025-10-26T02:00+01:00, 2025-10-26T02:30+01:00", 1800),
    ],
)
def test_a_clock_that_wraps_keeps_its_order(imported, times, seconds):
    steps, count = imported(timed(times)), times.count(",")
    assert rows_and_episodes(steps) == (list(range(count)), [0] * count)
    assert steps["time"] == [seconds * each for each in range(count)]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("minutes", [20, 60])
def test_summer_time_is_neither_a_gap_nor_a_repeat(imported, zone, minutes):
    year = pd.date_range("2025-01-01", "2025-12-31", freq=f"{minutes}min", tz=zone)
    wall = year.tz_localize(None)
    changes = np.flatnonzero(np.diff(wall) != np.timedelta64(minutes, "m"))
    assert len(changes) == 2
    for at in changes:
        with pytest.warns(MendWarning, match="summer time"):
            steps = imported(timed(", ".join(wall[at - 5 : at + 6].strftime("%d %b %Y %H:%M"))))
        assert rows_and_episodes(steps) == (list(range(10)), [0] * 10)
        assert steps["time"] == [60 * minutes * each for each in range(10)]


@pytest.mark.parametrize(
    ("times", "note", "rows", "episodes"),
    [
        ("0, 1, 2, 9, 10", "row 5: .* from 2 to 9, .* 7 times .* each gap", [0, 1, 3], [0, 0, 1]),
        ("0, 1, 5, 9, 10, 11", "row 4: it is alone", [0, 3, 4], [0, 1, 1]),
        ("08:00, 09:00, 10:00, 08:00, 09:00", "each gap", [0, 1, 3], [0, 0, 1]),
        ("1 Jun 25 0:00, 1 Jun 25 1:00, 1 Jun 25 3:00, 1 Jun 25 4:00", "each gap", [0, 2], [0, 1]),
        ("22, 23, 0, 1, 2", "from 23 to 0, so a new episode", [0, 2, 3], [0, 1, 1]),
        ("Nov, Dec, Jan, Feb", "from Dec to Jan, so a new episode", [0, 2], [0, 1]),
        ("0, 1, 3, 2, 4", "row 5: .* sorted by time", [0, 1, 3, 2], [0] * 4),
        ("01:00, 00:00, 23:00, 22:00", "newest row first", [3, 2, 1], [0] * 3),
        ("1.3.2025 22:00, 1.3.2025 23:00, 1.3.2025 00:00", "the next day", [0, 1], [0, 0]),
    ],
)
def test_rows_are_split_or_moved_only_with_a_note(imported, times, note, rows, episodes):
    with pytest.warns(MendWarning) as notes:
        steps = imported(timed(times))
    assert any(re.search(note, str(each.message)) for each in notes)
    assert rows_and_episodes(steps) == (rows, episodes)
    assert sum(steps["truncated"]) == len(set(episodes))


def test_a_spreadsheets_day_numbers_are_dates(imported):
    with pytest.warns(MendWarning, match="45688 are read as a spreadsheet's day numbers"):
        assert imported(timed("45688, 45689, 45690").replace("time", "Date"))["time"] == [0, 86_400]
    assert imported(timed("45688, 45688.5").replace("time", "time (s)"))["time"] == [45688]


def test_a_large_log_takes_a_few_times_its_size_in_memory(imported, tmp_path):
    task = 'reward = "-level"\n' + TASK[TASK.index("[observation]") :]
    moments = pd.date_range("2025-01-01", periods=20_000, freq="min")
    content = "time,level,inflow\n" + "".join(f"{at},1.2345,0.1234\n" for at in moments)
    imported(log(), task)  # so that imports do not count
    (tmp_path / "log.csv").write_text(content)
    tracemalloc.start()
    try:
        import_log(tmp_path / "log.csv", tmp_path / "task.toml", tmp_path / "large")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 7 * len(content)


TAGGED = """
sample_time = "1 min"
[observation]
level = { of = "LT101.PV", low = 0, high = 4, unit = "m", setpoint = "target" }
target = { of = "LT101.SP", low = 0, high = 4 }
[action]
inflow = { of = "FC102.OP", low = 0, high = 1 }
"""
TAGS = "Time,LT101.SP,lt101.pv (m),FC102.OP\n08:00,2,1,0.5\n08:01,3,1.5,1\n08:02,3,2,\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reward", ["", 'reward = "tracking"'])
def test_a_task_names_a_historians_tags_and_needs_no_reward(imported, tmp_path, reward):
    steps = imported(TAGS, reward + TAGGED)
    assert (steps["observation.level"], steps["observation.target"]) == ([1, 1.5], [2, 3])
    assert (steps["action.inflow"], steps["time"]) == ([0.5, 1], [0, 1])
    assert steps["reward"] == pytest.approx([-0.5 / 2, -1 / 2 - 0.05])
    assert str(simhitch.load_dataset(tmp_path / "data").spec.sample_time) == "1 min"
    assert imported(TAGS.replace("FC102.OP", "Inflow"), reward + TAGGED) == steps
    with pytest.raises(InputError, match=r"no column 'FC102.OP'; is 'FC120.OP' a misspelling"):
        imported(TAGS.replace("102", "120"), reward + TAGGED)


def test_rows_that_are_not_a_sample_time_apart_get_a_note(imported):
    with pytest.warns(MendWarning, match="rows are 60 s apart.* the sample time is 10 s"):
        imported(TAGS, TAGGED.replace("1 min", "10 s"))


def test_time_and_temperature_are_told_apart(imported):
    task = 'reward = "-T"\n[observation]\nT = {}\n[action]\ninflow = { low = 0, high = 1 }'
    steps = imported("t,T,inflow\n0,50,0\n5,40,0\n10,60,0\n", task)
    assert (steps["time"], steps["observation.T"]) == ([0, 5], [50, 40])
    with pytest.raises(InputError, match="no column 'T', but has 't' and 'Temp'"):
        imported("t,Temp,inflow\n0,50,0\n5,40,0\n", task)


def test_rows_after_an_ending_are_left_out_with_a_note(imported):
    with pytest.warns(MendWarning) as notes:
        steps = imported("time,level,inflow\n0,1,0\n1,3,0\n2,3,0\n3,1,0\n4,1.5,0\n")
    assert "row 4: its episode has already ended" in str(notes[-1].message)
    assert steps["next_observation.level"] == [3, 1.5]


def test_episodes_end_at_a_label_an_ending_and_the_horizon(imported):
    levels = [1, 1.1, 1.2, 1.3, 2.5, 0.5, 0.6, 0.7, 0.8]
    frame = pd.DataFrame({"Batch": [*"aaaaaaabb"], "time": range(9), "level": levels, "inflow": 0})
    with pytest.warns(MendWarning, match="row 6: 'level' is outside 0 to 2"):
        steps = imported(frame.to_csv(), "horizon = 3" + TASK)
    assert steps["observation.level"] == [1, 1.1, 1.2, 1.3, 0.5, 0.7]
    assert steps["episode"] == [0, 0, 0, 1, 2, 3]
    assert np.flatnonzero(steps["terminated"]).tolist() == [3]
    assert np.flatnonzero(steps["truncated"]).tolist() == [2, 4, 5]


def test_a_column_called_reward_is_its_rows_action_and_any_other_is_read_after(imported):
    content = "time,level,inflow,reward,cost\n0,1,0,10,1\n1,1,0,20,2\n2,1,0,,3\n"
    fields = TASK[TASK.index("[") :]
    assert imported(content, fields)["reward"] == [10, 20]
    assert imported(content, 'reward = "-cost"\n' + fields)["reward"] == [-2, -3]
    with pytest.raises(InputError, match="no column 'reward'"):
        imported(log(), fields)


def test_a_spreadsheets_day_numbers_are_taken_with_a_note(imported):
    with pytest.warns(MendWarning, match="day numbers"):
        steps = imported(
            "time,level,inflow\n45352.25,1,0\n45352.2506944444,1,0\n45352.2513888889,1,0"
        )
    assert steps["time"] == [0, 60]


def test_a_log_without_times_is_taken_with_a_note(imported):
    with pytest.warns(MendWarning, match="a gap between its rows cannot be noticed"):
        assert imported("level,inflow\n1,0\n1,0\n1,0\n")["time"] == [0, 1]


@pytest.mark.filterwarnings("ignore:.*is outside")
def test_a_log_of_a_simulated_plant_gives_the_recorded_dataset(imported, tmp_path):
    recorded = simhitch.record(menagerie.Tank, "random", tmp_path / "simulated", episodes=8)
    steps = pd.read_parquet(recorded.path)
    ends = steps[steps.terminated | steps.truncated]
    ends = ends.assign(
        **{"time": ends.time + 1, "observation.level": ends["next_observation.level"]}
    )
    rows = pd.concat([steps, ends])[["episode", "time", "observation.level", "action.inflow"]]
    task = f"source = '{menagerie.__file__}:Tank'" + TASK[: TASK.index("[")]
    imported(rows.to_csv(header=["episode", "time", "level", "inflow"], index=False), task)
    real = simhitch.load_dataset(tmp_path / "data")
    np.testing.assert_equal(real.to_d4rl(), recorded.to_d4rl())
    assert real.spec.roles == recorded.spec.roles
