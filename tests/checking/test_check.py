import json
import subprocess
import sys
from pathlib import Path

import pytest

import simhitch
from simhitch.checking import manual
from simhitch.checking.rules import all_rules
from tests.checking import kettles
from tests.checking.kettles import Boils, Deaf, Kettle, Reuses, Slow, Unseeded
from tests.envs import Doors, Nested, Parcels


def kinds(source, **options):
    report = simhitch.check(source, **options)
    return [each.kind for each in report.errors + report.warnings]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (Reuses, "obs-aliased"),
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
    done = cli("check", f"{kettles.__file__}:Dies", "--set", f"how={how}", "--json", "--timeout", 1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1
    assert (finding["kind"], finding["step"]) == ("hang" if how == "hang" else "crash", 5)


def test_the_budget_bounds_the_steps_and_the_report_says_what_is_left():
    report = simhitch.check(Slow, budget=1)
    assert report.steps < 60 and report.ok and "goal-unobserved" in report.not_tried
    assert "the budget ran out" in str(report).splitlines()[-1]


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
        return *super().step(action)[:3], {}
print([each.kind for each in simhitch.check(Mine).findings])
assert not {"torch", "ray", "numba"} & sys.modules.keys()
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "['step-arity']\n"


@pytest.mark.parametrize("source", [Doors, Nested, Parcels, "reactor", "flock", "routing"])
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
    assert len(all_rules()) == 52


def test_a_secret_move_in_a_game_is_no_error():
    game = "ray.rllib.examples.envs.classes.multi_agent.guess_the_number_game:GuessTheNumberGame"
    (finding,) = simhitch.check(game).findings
    assert (finding.kind, finding.severity) == ("obs-constant", "note")
