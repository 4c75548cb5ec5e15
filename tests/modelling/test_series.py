import pytest

from simhitch import InputError, MendWarning, Real
from simhitch.contract import SampleTime
from simhitch.modelling.series import read_series


@pytest.fixture
def read(tmp_path):
    def run(heading, times, unit="h"):
        rows = (f"{at};{row},5\n" for row, at in enumerate(times.split(", ")))
        (path := tmp_path / "tariff.csv").write_text(
            f"{heading};Price (€)\n{''.join(rows)}", "utf-8"
        )
        found = read_series(path, "price", Real(unit="€"), SampleTime(0.25, unit))
        return [each.tolist() for each in found]

    return run


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("heading", "times", "hours"),
    [
        ("time", "0, 6, 22", [0, 6, 22]),
        ("Time (Minutes)", "30, 360, 1320", [0.5, 6, 22]),
        ("step", "0, 2, 24", [0, 0.5, 6]),
        ("time", "06:00, 22:30, 24:00", [6, 22.5, 24]),
        ("time", "6:00 AM, 10:30 PM, 12:00 AM", [6, 22.5, 24]),
        ("Timestamp", "31.01.2025 23:00, 01.02.2025 00:30, 01.02.2025 02:00", [0, 1.5, 3]),
    ],
)
def test_times_come_in_the_unit_of_the_sample_time(read, heading, times, hours):
    assert read(heading, times) == [pytest.approx(hours), [0.5, 1.5, 2.5]]


def test_rows_out_of_order_are_sorted_with_a_note(read):
    with pytest.warns(MendWarning, match="row 4: .* sorted by time"):
        assert read("time", "0, 9, 5, 12") == [[0, 5, 9, 12], [0.5, 2.5, 1.5, 3.5]]


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
@pytest.mark.parametrize(
    ("heading", "times", "unit", "message"),
    [
        ("time", "0, 12, 0, 12", "h", "row 4: the time starts again"),
        ("when", "0, 12", "h", "no column 'time'"),
        ("time (m)", "0, 12", "h", "its times are in 'm', and a step is 0.25 h"),
        ("time", "06:00, 12:00", "shifts", "a step is 0.25 shifts"),
    ],
)
def test_times_that_cannot_be_placed_are_refused(read, heading, times, unit, message):
    with pytest.raises(InputError, match=message):
        read(heading, times, unit)
