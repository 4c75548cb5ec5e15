from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import MendWarning, control, observed
from simhitch.execution.runtime import Runtime
from simhitch.policy import save_policy
from simhitch.rivals import default_rivals
from simhitch.sources.source import Source
from tests.control_plants import Tank
from tests.envs import Doors, Nested, Parcels
from tests.many_agents import Relay, Shifts

JOB_SHOP = f"{Path(__file__).parents[2] / 'examples' / 'job_shop.py'}:JobShop"


def rivals(source, steps, seed=0, **runtime):
    return default_rivals(Source.of(source), Runtime(**runtime), seed, steps=steps)


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
@pytest.mark.parametrize("source", [Doors, Nested, Parcels, Shifts, Relay, JOB_SHOP])
def test_any_source_gets_a_constant_that_runs_from_its_file_and_from_its_text(tmp_path, source):
    (constant,) = rivals(source, 1500).values()
    save_policy(constant, tmp_path / "constant.safetensors")
    forms = [tmp_path / "constant.safetensors", constant.about["controller"]]
    from_file, from_text = simhitch.compare(source, forms, episodes=2).controllers
    np.testing.assert_array_equal(from_file.returns, from_text.returns)


def test_the_constant_is_the_best_one_and_keeps_to_the_mask():
    assert rivals(Doors, 1500)["constant"].about["controller"] == "constant(action=2)"


@pytest.mark.parametrize("steps", [1, 700, 6000])
def test_the_budget_is_kept_and_decides_the_result(steps):
    class Counted(Tank, batched=True):
        def advance(self, rng):
            taken.append(len(self.level))
            super().advance(rng)

    found = []
    for worlds in 16, 7:
        taken = []
        with pytest.warns(MendWarning, match="budget ran out") if steps == 1 else np.errstate():
            found.append({n: p.about for n, p in rivals(Counted, steps, worlds=worlds).items()})
        assert sum(taken) <= steps
    assert found[0] == found[1]
    assert list(found[0]) == ["pid", "constant"][steps == 1 :]


def test_a_pid_that_can_move_nothing_is_left_out_with_a_note():
    class Weather(simhitch.Model):
        heat = observed(0, 40, setpoint=20)
        prayer = control(0, 1)
        horizon = 5

        def start(self, rng):
            self.heat = 10.0

        def advance(self, rng):
            self.heat = rng.uniform(0, 40)

    with pytest.warns(MendWarning, match="pid is left out.*no action moved heat"):
        assert list(rivals(Weather, 2000)) == ["constant"]
