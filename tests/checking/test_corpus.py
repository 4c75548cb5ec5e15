"""Every labelled fault is named, and nothing else is."""

import json
from pathlib import Path

import pytest

import simhitch
from simhitch.checking import watchdog
from simhitch.checking.request import Request
from simhitch.checking.rules import all_rules
from simhitch.sources.source import Source
from tests.checking import variations

FOLDER = Path(__file__).with_name("faults")
CASES = json.loads((FOLDER / "cases.json").read_bytes())
LEARNING = json.loads((FOLDER / "learning" / "cases.json").read_bytes())
TRUE_OF_MANY = {"same-start", "state-unobserved"}


def kinds(source, library=None, only=None, **options):
    """In this process, which saves starting one; `only` names the experiments to make."""
    skipped = tuple(all_rules().keys() - only) if only else ()
    request = Request(Source.of(source, options), 600, 1, library, skipped=skipped)
    report = watchdog.in_this_process(request, "a test")
    assert not [why for why in report.not_tried.values() if "it stopped at" in why]
    return {each.kind for each in report.findings}


def due(case):
    return {each["kind"] for each in case["faults"]}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_broken_interface_and_its_repaired_twin(case):
    assert kinds(f"{FOLDER / case['file']}:make", case["target"]) - TRUE_OF_MANY == due(case)
    if twin := case.get("fixed"):
        assert kinds(f"{FOLDER / twin}:make", case["target"], only=due(case)) <= TRUE_OF_MANY


@pytest.mark.parametrize("case", LEARNING, ids=lambda case: case["file"])
def test_a_fault_of_learning_and_its_repaired_twin(case):
    folder, named = FOLDER / "learning", due(case)
    assert kinds(f"{folder / case['file']}:make", only=named) - (TRUE_OF_MANY - named) == named
    if twin := case.get("fixed"):
        assert kinds(f"{folder / twin}:make", only=named) == set()


@pytest.mark.parametrize(
    "source",
    [
        variations.HiddenProgramme,
        variations.HiddenSpeedLimit,
        variations.BlankBoard,
        variations.TruncatedButCharged,
        variations.LosesLastPrize,
        variations.ByTurns,
    ],
)
def test_a_fault_in_another_guise(source):
    assert kinds(source, only={source.kind}) == {source.kind}


def test_an_entry_that_acts_only_in_rare_states_is_no_fault():
    assert kinds(variations.Gripper, only={"action-part-ignored", "action-truncated"}) == set()


def test_a_note_fails_nothing(cli):
    done = cli("check", FOLDER / "learning" / "r24.py:make", "--json")
    report = json.loads(done.stdout)
    assert [each["severity"] for each in report["findings"]] == ["note"]
    assert done.returncode == 0 and report["ok"]


def test_a_finding_on_incentives_replays_with_the_return_that_it_states():
    (finding,) = simhitch.check(variations.AliveBonus).warnings
    env = variations.AliveBonus()
    env.reset(seed=finding.seed)
    total = sum(env.step(action)[1] for action in finding.actions)
    assert total == 50 and "returns 50 in 100 steps" in finding.message
