import dataclasses
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch.comparison import judge
from simhitch.contract import AGENT, TERMINATED, Actions, InputError
from simhitch.modelling.formula import Formula
from simhitch.sources.source import Source
from simhitch.training.trust import with_doubts
from simhitch.twin import load_twin, save_twin
from tests.fitting import plants
from tests.fitting.plants import HEAT

pytestmark = pytest.mark.xdist_group("fit")


@pytest.fixture(scope="module")
def heater(tmp_path_factory):
    """The twin's file, and the notes that fitting it gave."""
    folder = tmp_path_factory.mktemp("heater")
    (folder / "plant.toml").write_text(plants.TASK, encoding="utf-8")
    (folder / "log.csv").write_text(plants.historian_csv(plants.heater(1500)), encoding="utf-8-sig")
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        simhitch.fit(folder / "log.csv", folder / "twin", source=folder / "plant.toml")
    return folder / "twin", "\n".join(str(each.message) for each in notes)


@pytest.fixture(scope="module")
def ledge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledge")
    data = simhitch.record(plants.Ledge, "random", folder / "data", episodes=120)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("simhitch.fitting.run.write_report", lambda *_: None)
        return simhitch.fit(data, folder / "twin")


def run(source, steps, worlds=64, **values):
    """Each step's frame while no episode has ended, under constant actions."""
    options, every = values.pop("options", None), np.arange(worlds)
    with simhitch.make(source, worlds=worlds, options=options) as simulator:
        frames = [simulator.reset(every, every)]
        actions = {name: np.array([each] * worlds) for name, each in values.items()}
        while len(frames) <= steps and not frames[-1].state.any():
            frames.append(simulator.step({AGENT: Actions(every, 0 * every, actions)}))
    return frames


def seen(frames, name):
    return np.array([each.rows[AGENT].observation[name] for each in frames])


def test_a_historians_faults_are_noted_and_left_out(heater):
    path, notes = heater
    assert "row 202: 'TI101.PV' has no reading" in notes
    assert "row 413: 'TI101.OP' has no reading" in notes
    assert "leaves out 2 steps with a value far out of bounds" in notes
    twin = load_twin(path)
    assert twin.about["steps"] == 1499 - 2 - 3 - 2 - 31
    assert twin.about["warnings"] == []


def test_it_finds_the_dead_time_and_the_gain_with_a_linear_model(heater):
    about = load_twin(heater[0]).about
    assert (about["linear"], about["replayed"]) == ([HEAT], ["target", "load"])
    low, high = (run(heater[0], 30, valve=each) for each in (45.0, 55.0))
    response = (seen(high, HEAT) - seen(low, HEAT)).mean(axis=1)
    true = 10 * plants.GAIN * (1 - plants.POLE ** (np.arange(31) - plants.DEAD_TIME).clip(0))
    assert response == pytest.approx(true, abs=0.15)
    assert (seen(high, "load") == seen(low, "load")).all()


def test_it_keeps_the_tasks_fields_limits_and_tracking_reward(heater):
    with simhitch.make(heater[0]) as simulator:
        spec = simulator.spec
    assert spec.roles[AGENT] == simhitch.tasks.read_task(heater[0].parent / "plant.toml").role()
    assert (list(spec.limits), spec.horizon, str(spec.sample_time)) == (["hot"], 60, "1 min")
    frames = run(heater[0], 3, valve=50.0)
    error = abs(seen(frames, HEAT)[3] - seen(frames, "target")[2])
    assert frames[3].rows[AGENT].reward == pytest.approx(-error / 10)


def test_leaving_the_data_is_measured_and_costs_only_in_training(heater):
    with simhitch.make(heater[0]) as simulator:
        training = simulator.spec.training["options"]
    assert training["models"] == "training"
    for valve, is_outside in ((50.0, False), (100.0, True)):
        plain = run(heater[0], 20, valve=valve, options={"models": "training"})
        cautious = run(heater[0], 20, valve=valve, options=training)
        share = plain[-1].metrics["outside_data"].mean()
        assert share > 0.8 if is_outside else share < 0.1
        penalty = np.median(plain[-1].rows[AGENT].reward - cautious[-1].rows[AGENT].reward)
        assert penalty > 0.1 if is_outside else penalty == 0


def test_training_and_judging_share_no_model(heater):
    def last(models):
        return seen(run(heater[0], 2, valve=60.0, options={"models": models}), HEAT)[-1]

    each = np.array([last(model) for model in range(7)])
    for models, expected in (("training", {0, 1, 2, 3}), ("spare", {4, 5, 6})):
        assert set(abs(each - last(models)).argmin(axis=0).tolist()) == expected
    with pytest.raises(InputError, match="a number from 0 to 6"):
        last(7)


def test_it_keeps_the_contract(heater, ledge):
    simhitch.assert_conforms(str(heater[0]))
    simhitch.assert_conforms(ledge, horizon=10)


def test_it_runs_without_the_libraries_that_fitted_it(heater):
    code = (
        "import sys, simhitch; simhitch.make(sys.argv[1]).reset([0], [0]);"
        " print({'jax', 'scipy', 'pyarrow', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, heater[0]], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr


def test_the_report_has_its_parts_and_keeps_text_as_text(heater):
    page = Path(f"{heater[0]}.html").read_text(encoding="utf-8")
    for part in ("nothing changes", "Free runs", "Step responses", "Where the data lies"):
        assert part in page
    assert "&lt;b&gt;heat (°C) after valve +" in page
    assert HEAT not in page


def test_it_learns_a_nonlinear_step_its_reward_and_a_chance(ledge):
    for push in (-0.9, 0.4):
        first, second = run(ledge, 1, 500, push=[push], rest=1)
        before, after = (each.rows[AGENT].observation for each in (first, second))
        moved = after["place"] - before["place"]
        assert moved.mean() == pytest.approx(0.3 * np.sin(3 * push), abs=0.025)
        assert after["lamp"].mean() == pytest.approx(0.3, abs=0.12)
        assert np.isin(after["stock"], range(10)).all()
        true = -(after["place"][:, 0] ** 2) - 0.5 * abs(push)
        assert second.rows[AGENT].reward == pytest.approx(true, abs=1e-3)
    assert seen(run(ledge, 1, 500, push=[0.0], rest=0), "lamp")[1].mean() < 0.05


def test_it_learns_where_episodes_end(ledge, tmp_path):
    steps = simhitch.record(ledge, "random", tmp_path / "data", episodes=200).columns()
    place = abs(steps["next_observation.place"][:, 0])
    assert steps["terminated"][place > 1.1].mean() > 0.9
    assert steps["terminated"][place < 0.85].mean() < 0.01


def test_a_tasks_function_is_found_beside_a_twin_that_was_moved(ledge, tmp_path):
    folder = tmp_path / "here"
    folder.mkdir()
    (folder / "rules.py").write_text(
        "def reward(place, push): return -abs(place[0]) - push[0]\ndef over(lamp): return lamp"
    )
    formulas = {"reward": "rules.py:reward", "terminated": "rules.py:over"}
    formulas = {key: Formula(key, each, folder) for key, each in formulas.items()}
    save_twin(dataclasses.replace(ledge, formulas=formulas), folder / "twin")
    moved = shutil.move(folder, tmp_path / "there") / "twin"
    rows = run(moved, 1, push=[0.5], rest=1)[1].rows[AGENT]
    assert rows.reward == pytest.approx(-abs(rows.observation["place"][:, 0]) - 0.5)
    assert ((rows.status == TERMINATED) == rows.observation["lamp"]).all()


def test_a_damaged_or_newer_file_is_named(heater, tmp_path):
    whole = heater[0].read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-100])
    with pytest.raises(InputError, match="cut is not a simhitch twin, or is damaged"):
        simhitch.make(tmp_path / "cut")
    (tmp_path / "new").write_bytes(whole.replace(b'version\\": 1', b'version\\": 9'))
    with pytest.raises(InputError, match="format version 9"):
        simhitch.make(tmp_path / "new")


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_what_cannot_be_fitted_is_refused_before_any_work(heater, tmp_path):
    folder, out = heater[0].parent, tmp_path / "twin"
    log, task = folder / "log.csv", folder / "plant.toml"
    (short := tmp_path / "short.csv").write_bytes(b"\n".join(log.read_bytes().split(b"\n")[:50]))
    for message, data, keywords in [
        ("name its task file with --source", log, {}),
        ("there is no dataset or log", tmp_path / "none", {}),
        ("short.csv: it has 48 steps", short, {"source": task}),
        ("did you mean 'load'", log, {"source": task, "replay": "lood"}),
        ("both replayed and", log, {"source": task, "replay": "load", "predict": "load"}),
        ("no observed field is left", log, {"source": task, "replay": [HEAT, "load"]}),
    ]:
        with pytest.raises(InputError, match=message):
            simhitch.fit(data, out, **keywords)
    assert not out.exists()
    with pytest.raises(InputError, match="twin exists"):
        simhitch.fit(log, heater[0], source=task)
    with pytest.raises(InputError, match="log.csv is an input"):
        simhitch.fit(log, log, source=task, overwrite=True)


def verdict_on(twin, controller):
    source = Source(twin)
    comparison = simhitch.compare(source, {"policy": controller, "random": "random"}, episodes=12)
    return with_doubts(judge(comparison, "policy"), controller, comparison, source, 0)


def test_a_verdict_says_whose_figures_it_gives_and_when_to_distrust_them(heater):
    twin = load_twin(heater[0])

    def calm(seen):
        error = seen["target"] - seen[HEAT]
        return np.clip((seen["target"] - 25 + 2 * seen["load"]) / plants.GAIN + error, 0, 100)

    verdict = verdict_on(twin, calm)
    assert verdict.lines[0].startswith("In the twin: ")
    assert "the twin's, not the plant's. In the 3 models that training did not" in verdict.lines[1]
    assert verdict.use == "policy"

    verdict = verdict_on(twin, lambda _: 100.0)
    assert verdict.lines[0].startswith("Do not trust this: the policy leaves the data in")
    assert "not every model finds it better" in verdict.lines[0]
    assert (verdict.wins, verdict.use) == (False, None)

    doubted = dataclasses.replace(twin, about={**twin.about, "warnings": ["valve never moved"]})
    assert verdict_on(doubted, calm).lines[:2] == (
        "Do not trust this: the twin itself is in doubt.",
        "valve never moved",
    )
