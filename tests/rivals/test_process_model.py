import numpy as np
import pytest

from simhitch.rivals.process_model import ProcessModel

TIMES = np.arange(200) * 0.5


def test_two_lags_and_a_dead_time_are_found():
    t = np.maximum(TIMES - 3.2, 0)
    model = ProcessModel.fit(-4e-5 * (1 - (12 * np.exp(-t / 12) - 2 * np.exp(-t / 2)) / 10), 0.5)
    found = model.gain, model.lag, model.second_lag, model.dead_time
    assert found == pytest.approx((-4e-5, 12, 2, 3.2), rel=0.02)
    assert model.integrators == 0


def test_an_integrator_is_known_by_its_slope():
    model = ProcessModel.fit(0.3 * np.maximum(TIMES - 2, 0), 0.5)
    assert model.integrators == 1
    assert model.gain / model.lag == pytest.approx(0.3, rel=0.03)


@pytest.mark.parametrize(
    ("lags", "with_derivative", "due"),
    [
        ((4, 0), False, (1, 4, 0)),
        ((100, 0), False, (25, 8, 0)),
        ((4, 1), True, (1.25, 5, 0.8)),  # 1, 4 and 1 in the series form
        ((1000, 1000), True, (62500, 16, 4)),  # 1 / (16 k θ²), 8θ and 8θ
    ],
)
def test_the_rules_are_skogestads(lags, with_derivative, due):
    model = ProcessModel(2, *lags, dead_time=0.95, dt=0.1, duration=50)
    assert model.simc(1, with_derivative) == pytest.approx(due)
