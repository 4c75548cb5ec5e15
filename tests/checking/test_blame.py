"""A finding points to the line that is at fault."""

import inspect
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation

from simhitch.checking import watchdog
from simhitch.checking.request import Request
from simhitch.sources.source import Source
from tests.checking.kettles import Boils, Kettle
from tests.checking.variations import Room


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return {"water": 2 * observation["water"].astype(float)}


class Noisy(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + np.random.normal()


class Watts(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = gymnasium.spaces.Box(0, 2000, (1,), np.float32)

    def action(self, action):
        return action / 1000 - 1


class SeededOnce(Kettle):
    def reset(self, *, seed=None, options=None):
        self.rng = getattr(self, "rng", None) or np.random.default_rng(4)
        self.heat, self.count = self.rng.uniform(-0.5, 0.5), 0
        return self.observe(), {}


def findings(source, **how):
    report = watchdog.in_this_process(Request(Source.of(source), 600, 10, **how), "a test")
    return {each.kind: each for each in report.findings}


def lies_in(finding, cls):
    lines, first = inspect.getsourcelines(cls)
    return finding.file == inspect.getfile(cls) and first <= finding.line < first + len(lines)


def test_each_wrapper_is_blamed_for_its_own_fault():
    found = findings(lambda: Watts(Noisy(Doubled(Kettle()))))
    assert lies_in(found["obs-dtype"], Doubled) and "Doubled" in found["obs-dtype"].message
    assert lies_in(found["obs-bounds"], Doubled)
    assert lies_in(found["seed-ignored"], Noisy)
    assert lies_in(found["action-unnormalized"], Watts)


def test_a_wrapper_is_not_blamed_for_what_it_wraps():
    finding = findings(lambda: Watts(Boils()))["obs-bounds"]
    assert lies_in(finding, Kettle) and "Watts" not in finding.message


def test_running_statistics_are_the_wrappers_leak():
    finding = findings(lambda: NormalizeObservation(Room()), for_training=True)["state-leak"]
    assert lies_in(finding, NormalizeObservation) and "without the wrapper" in finding.fix


def test_a_generator_that_is_seeded_once_is_named_and_not_what_it_draws():
    finding = findings(SeededOnce, for_training=True)["state-leak"]
    assert finding.where == "self.rng" and "heat" not in finding.message


class AvoidsLastStart(Kettle):
    def reset(self, *, seed=None, options=None):
        last = getattr(self, "start", None)
        super().reset(seed=seed)
        while (start := round(self.heat * 4) / 4) == last:
            self.heat = self.np_random.uniform(-0.5, 0.5)
        self.start = self.heat = start
        return self.observe(), {}


def test_a_leak_that_only_changes_some_starts_is_no_error():
    assert findings(AvoidsLastStart, for_training=True)["state-leak"].severity == "warning"


class TwoObjectives(Kettle):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, np.array([reward, -1]), *rest


def test_a_vector_reward_is_told_of_weights():
    assert (
        "a task file can weigh" in findings(TwoObjectives, for_training=True)["return-type"].message
    )


@pytest.fixture
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "solver.py").write_text("def solve():\n    raise ArithmeticError\n")
    (folder / "boiler.py").write_text(
        "import numpy as np, solver\n"
        "from tests.checking.kettles import Kettle\n"
        "class Old(Kettle):\n"
        "    def step(self, action):\n"
        "        return np.Infinity\n"
        "class Stiff(Kettle):\n"
        "    def step(self, action):\n"
        "        return solver.solve()\n"
    )
    monkeypatch.syspath_prepend(folder)
    yield folder / "boiler.py"
    del sys.modules["boiler"], sys.modules["solver"]


@pytest.mark.parametrize(("name", "line"), [("Old", 5), ("Stiff", 8)])
def test_a_crash_in_an_installed_package_is_located_at_the_environment(installed, name, line):
    finding = findings(f"boiler:{name}", for_training=True)["crash"]
    assert (finding.file, finding.line) == (str(installed), line)
