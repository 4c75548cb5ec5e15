"""What is read off the data before any model is trained."""

import numpy as np
import pytest

from simhitch.contract import Choice
from simhitch.fitting.causes import replayed_columns
from simhitch.fitting.doubts import input_doubts
from tests.fitting.plants import as_data, heater


def test_undeclared_set_points_clocks_and_disturbances_are_replayed():
    rows = heater(2000)
    downstream = np.convolve(rows[:, 0], np.full(5, 0.2))[: len(rows)]
    downstream[:5] = 40
    hour = np.arange(len(rows)) % 96 / 4
    spec, data = as_data(np.column_stack([rows[:, :3], hour, downstream]), rows[:, 3])
    assert replayed_columns(data, spec, (), ()).tolist() == [False, True, True, True, False]
    assert replayed_columns(data, spec, ["y[4]"], ["y[2]"]).tolist() == [0, 1, 0, 1, 1]


def test_an_excited_loop_gets_no_warning():
    rows = heater(1000, excitation=1.5)
    assert list(input_doubts(*as_data(rows[:, :3], rows[:, 3]))) == []


def test_a_closed_loop_without_excitation_is_named_with_a_test():
    rows = heater(1000, excitation=0)
    spec, data = as_data(rows[:, :3], rows[:, 3])
    (warning,) = input_doubts(spec, data)
    assert "u moved only as a function" in warning
    assert "add random steps of about 7.5 up and down to u" in warning
    assert not replayed_columns(data, spec, (), ())[0]


def test_an_input_that_never_moved_is_named():
    (warning,) = input_doubts(*as_data(heater(500)[:, :3], np.full(500, 30.0)))
    assert warning.startswith("u never moved")


@pytest.mark.parametrize("field", [Choice(2), None])
@pytest.mark.parametrize(("chance", "warnings"), [(0, 1), (0.15, 0)])
def test_a_thermostat_needs_random_choices(field, chance, warnings):
    rng, room, on, rows = np.random.default_rng(0), 20.0, 0, []
    for _ in range(2000):
        on = int(room < 19.5 or (on and room < 20.5))
        applied = rng.integers(2) if rng.random() < chance else on
        rows.append((room, applied))
        room += 0.3 * applied - 0.15 + 0.03 * rng.standard_normal()
    rooms, applied = np.transpose(rows)
    assert len(list(input_doubts(*as_data(rooms[:, None], applied.astype(int), field)))) == warnings
