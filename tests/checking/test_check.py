"""The check as a whole, and faults in other guises than the corpus has."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import simhitch
from simhitch.checking import manual
from simhitch.checking.rule import all_rules
from tests.envs import Doors, Nested, Parcels
from tests.many_agents import Shifts


class Kettle(gymnasium.Env):
    """Sound. Each subclass spoils one thing."""

    def __init__(self):
        self.observation_space = spaces.Dict(water=spaces.Box(-1, 1, (2,), np.float32))
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.count = self.np_random.uniform(-0.5, 0.5), 0
        return self.observe(), {}

    def step(self, action):
        self.heat = float(np.clip(self.heat + 0.1 * action[0], -1, 1))
        self.count += 1
        return self.observe(), -abs(self.heat), False, self.count == 20, {}

    def observe(self):
        return {"water": np.float32([self.heat, self.count / 20])}


class Reuses(Kettle):
    def observe(self):
        self.gauge = getattr(self, "gauge", np.zeros(2, np.float32))
        self.gauge[:] = super().observe()["water"]
        return {"water": self.gauge}


class Deaf(Kettle):
    def step(self, action):
        return super().step([0.1])


class Unseeded(Kettle):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(3)))


class Boils(Kettle):
    def observe(self):
        return {"water": super().observe()["water"] * np.float32([3, 1])}


class Dies(Kettle):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        print("{ not JSON")
        if self.count == 4:
            ways = {
                "segfault": lambda: signal.raise_signal(signal.SIGSEGV),
                "exit": lambda: sys.exit(1),
                "hard exit": lambda: os._exit(0),
                "hang": lambda: time.sleep(3600),
            }
            ways[self.how]()
        return super().step(action)


class Slow(Kettle):
    def step(self, action):
        time.sleep(0.05)
        return super().step(action)


def kinds(source, **options):
    return [each.kind for each in simhitch.check(source, **options).findings]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (Reuses, "obs-aliasing"),
        (Deaf, "action-ignored"),
        (Unseeded, "seed-ignored"),
        (Boils, "obs-bounds"),
    ],
)
def test_one_cause_gives_one_finding(source, kind):
    assert kinds(source) == [kind]


def test_a_finding_replays():
    (finding,) = simhitch.check(Boils).findings
    env = Boils()
    seen = [env.reset(seed=finding.seed)[0], *(env.step(each)[0] for each in finding.actions)]
    assert len(seen) == finding.step + 1 and seen[-1] not in env.observation_space
    assert "water" in finding.where and finding.fix


@pytest.mark.parametrize("how", ["segfault", "exit", "hard exit", "hang"])
def test_a_death_is_a_finding_and_printing_spoils_no_json(cli, how):
    done = cli("check", f"{__file__}:Dies", "--set", f"how={how}", "--json", "--timeout", 1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1
    assert (finding["kind"], finding["step"]) == ("hang" if how == "hang" else "crash", 5)


def test_the_budget_bounds_the_steps_and_the_report_says_what_is_left():
    report = simhitch.check(Slow, budget=1)
    assert report.steps < 60 and report.not_tried and report.ok


def test_it_is_an_assertion():
    simhitch.check(Kettle).assert_ok(strict=True)
    with pytest.raises(AssertionError, match="obs-bounds"):
        simhitch.check(Boils).assert_ok()


def test_train_stops_on_an_error_unless_told_not_to(tmp_path):
    with pytest.raises(simhitch.InputError, match="action-ignored.*--no-check"):
        simhitch.train(Deaf, tmp_path, steps=100)
    assert simhitch.train(Deaf, tmp_path, steps=100, check=False).steps


def test_a_class_in_main_is_checked_without_torch_ray_or_numba():
    program = """
import sys, simhitch
from gymnasium.envs.classic_control import CartPoleEnv
class Mine(CartPoleEnv):
    def step(self, action):
        assert not {"torch", "ray", "numba"} & sys.modules.keys()
        return super().step(action)[:4]
print([each.kind for each in simhitch.check(Mine).findings])
assert not {"torch", "ray", "numba"} & sys.modules.keys()
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "['step-return']\n"


@pytest.mark.parametrize("source", [Doors, Nested, Parcels, Shifts, "reactor", "flock", "routing"])
def test_our_own_sources_have_no_errors(source):
    simhitch.check(source, budget=3).assert_ok()


@pytest.mark.parametrize(
    ("source", "true_findings"),
    [
        ("Pendulum-v1", []),
        ("Blackjack-v1", []),
        ("FrozenLake-v1", []),
        ("CliffWalking-v1", ["never-ends"]),
        ("minigrid:MiniGrid-Empty-5x5-v0", []),
        ("pettingzoo.classic.tictactoe_v3:env", []),
        ("mpe2.simple_tag_v4:parallel_env", []),
    ],
)
def test_other_peoples_environments_raise_no_false_alarm(source, true_findings):
    assert kinds(source, budget=5) == true_findings


def test_a_wrong_source_exits_with_2(cli):
    done = cli("check", "CartPol-v1")
    assert done.returncode == 2 and "did you mean 'CartPole-v1'" in done.stderr


def test_the_page_of_rules_is_current():
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == manual.page() + "\n"
    assert len(all_rules()) == 36
