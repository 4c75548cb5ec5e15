import json
import math
from functools import partial

import numpy as np
import pytest

import simhitch
from simhitch import InputError, MendWarning, SimulatorError
from tests import control_plants
from tests.control_plants import Dial, Kiln

DIAL = f"{control_plants.__file__}:Dial"
RULE = """
def rule(seen, gain=1.0, steps=2, name="r", on=True):
    return [gain, steps]
"""


class Rule:
    def __init__(self, gain=0.1, count=10):
        self.gain, self.count = gain, len(range(count))

    def __call__(self, seen):
        return [self.gain, self.count]


def tune(controller, **keywords):
    return simhitch.tune(Dial, controller, **{"steps": 700, "episodes": 3, **keywords})


def test_real_and_whole_numbers_are_found_across_decades():
    tuning = tune(Rule, vary={"gain": (1e-4, 1e3), "count": (0, 500)}, steps=1200)
    assert tuning.parameters == {"gain": pytest.approx(0.02, rel=0.05), "count": 37}
    assert isinstance(tuning.controller(), Rule)
    assert not tuning.notes


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_best_beside_a_plateau_is_found(seed):
    def rule(seen, level=130, cap=25):
        is_near = abs(level - 26) <= 4
        return [0.02, 37 + 10 * (min(abs(cap - 5), 3) if is_near else 2 + abs(cap - 4))]

    found = tune(rule, vary={"level": (0, 260), "cap": (0, 50)}, steps=900, seed=seed).parameters
    assert found == {"level": pytest.approx(26, abs=4), "cap": 5}


def test_with_no_ranges_each_default_is_varied_and_the_ranges_are_printed(capsys):
    assert tune(Rule).parameters["count"] == 37
    printed = capsys.readouterr().err
    assert "Varying gain from 0.01 to 1, logarithmic" in printed
    assert "Varying count from 1 to 100, whole, logarithmic" in printed
    assert " episodes, " in printed


def test_a_functions_numbers_may_lie_in_a_list_and_those_given_are_held():
    def rule(seen, knobs=(0.1, 30.0), shift: float = 0):
        return np.add(knobs, shift)

    tuning = tune(partial(rule, shift=-0.01))
    assert tuning.parameters == pytest.approx({"knobs[0]": 0.03, "knobs[1]": 37}, rel=0.1)
    assert tuning.controller.keywords["shift"] == -0.01


def test_the_final_figure_is_of_episodes_that_the_search_never_saw():
    seen = []

    def rule(observation, gain=0.1):
        seen.append(observation["luck"])
        return [gain, 37]

    tuning = tune(rule, episodes=50, steps=300)
    searched, reported = set(seen[: tuning.steps]), set(seen[tuning.steps :])
    assert len(reported) == 50
    assert not searched & reported
    again = simhitch.compare(Dial, tuning.controller, episodes=50).controllers[0]
    assert again.mean == tuning.to_json()["return"]


def test_the_seed_decides_the_result_however_many_worlds_there_are():
    first, second, other = (
        tune(Rule, steps=200, worlds=worlds, seed=seed).parameters
        for worlds, seed in [(3, 0), (64, 0), (64, 1)]
    )
    assert first == second != other


def test_numbers_for_which_it_blows_up_are_survived():
    def rule(seen, gain=5.0, count=37.0):
        return [gain + 0 * math.sqrt(1 - gain), count if count < 60 else math.nan]

    tuning = tune(rule, vary={"gain": (1e-3, 100), "count": (1, 300)})
    assert tuning.parameters == pytest.approx({"gain": 0.02, "count": 37}, rel=0.15)
    assert np.isnan(tuning.profiles[0].returns[-1])
    assert tuning.to_json()["start"] is None


def test_one_that_always_blows_up_is_reported_with_its_error():
    with pytest.raises(SimulatorError, match="failed with all.*ZeroDivisionError"):
        tune(lambda seen, gain=1.0: gain / 0)


def test_a_budget_that_is_too_small_is_noted():
    with pytest.warns(MendWarning, match="too few to find the best numbers"):
        tune(Rule, steps=5)


def test_a_best_on_a_bound_is_noted():
    with pytest.warns(MendWarning, match="best gain, 0.5, lies on a bound"):
        tune(Rule, vary="gain=0.5:2", steps=200)


@pytest.mark.parametrize("controller", ["constant", lambda seen, fuel=15.0: fuel])
def test_a_declared_limit_is_honoured_and_no_more_than_that(controller):
    (fuel,) = simhitch.tune(Kiln, controller, steps=2000, episodes=2).parameters.values()
    assert 7.6 < fuel <= 8.04  # at which the limit is crossed in 2% of episodes


def test_the_command_gives_text_that_compare_takes_and_a_report(cli, tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    done = cli(
        "tune", DIAL, "rule.py:rule", "--vary", "steps=0:99", "--steps", 300, "--json", "--out", "d"
    )
    found = json.loads(done.stdout)
    assert (found["parameters"], found["controller"]) == ({"steps": 37}, "rule.py:rule(steps=37)")
    assert found == json.loads((tmp_path / "d" / "tuning.json").read_text())
    assert "How the return depends" in (tmp_path / "d" / "report.html").read_text()
    with pytest.raises(InputError, match="not empty"):
        tune(Rule, out=tmp_path / "d")


@pytest.mark.parametrize(
    "how", [{"workers": 1}, pytest.param({"ray": "local"}, marks=pytest.mark.ray)]
)
@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_workers_and_ray_find_the_same(tmp_path, how):
    (tmp_path / "rule.py").write_text(RULE)
    run = partial(simhitch.tune, DIAL, f"{tmp_path}/rule.py:rule", steps=120, episodes=1)
    assert run(**how).parameters == run().parameters


@pytest.mark.parametrize(
    ("controller", "vary", "complaint"),
    [
        (Rule, "gain=2", "NAME=LOW:HIGH"),
        (Rule, "gain=2:1", "go up"),
        (Rule, "gain=0:inf", "finite"),
        (Rule, "gain=0,5:2", "two numbers"),
        (Rule, "gain=0:1:log", "holds 0"),
        (Rule, "gain=0.2:0.8:int", "fewer than two whole"),
        (Rule, "gian=1:2", "did you mean 'gain'"),
        (Rule, ["gain=1:2", "gain=2:3"], "twice"),
        (Rule(), None, "give its class"),
        (lambda seen: 0, None, "nothing to tune"),
        (lambda seen, gain: 0, None, "no default for gain"),
        ("pdi", None, "did you mean 'pid'"),
    ],
)
def test_what_cannot_be_tuned_is_named(controller, vary, complaint):
    with pytest.raises(InputError, match=complaint):
        tune(controller, vary=vary)
