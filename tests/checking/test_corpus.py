"""Every labelled fault is named, and nothing else is."""

import json
from pathlib import Path

import pytest

import simhitch

FOLDER = Path(__file__).with_name("faults")
CASES = json.loads((FOLDER / "cases.json").read_bytes())


def kinds(name, case):
    report = simhitch.check(f"{FOLDER / name}:make", library=case["target"], timeout=3)
    assert not [why for why in report.not_tried.values() if "it stopped at" in why]
    return {each.kind for each in report.findings} - set(case.get("tolerated") or ())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_case_and_its_repaired_twin(case):
    assert kinds(case["file"], case) == {each["kind"] for each in case["faults"]}
    if case.get("fixed"):
        assert kinds(case["fixed"], case) == set()
