"""Alpyne 0.x, against a stand-in for its server."""

import json
import threading
from functools import partial

import numpy as np
import pytest

import simhitch
from simhitch import InputError, MendWarning, SimulatorError
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED
from simhitch.sources.anylogic import alpyne0
from simhitch.sources.anylogic.client import Client, Reply
from tests.driving import reset, step
from tests.sources.anylogic import standin
from tests.sources.anylogic.double import write_task

TEN = "weights = { shape = [10], low = -5, high = 5 }"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(alpyne0, "LONGEST_FRESH", 0.1)
    with standin.StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def task(tmp_path, server):
    return partial(write_task, tmp_path, server.url)


def test_a_numpy_action_arrives_with_the_templates_tags(task):
    weights = np.linspace(-5, 5, 10)
    path = task(observation="weights = {}", action=f"{TEN}\nrate = 3", start="initial = 50")
    with simhitch.make(path) as simulator:
        reset(simulator)
        assert step(simulator, weights=weights).weights == weights.tolist()


@pytest.mark.parametrize(
    ("name", "tag", "complaint"),
    [("weights", "OBJECT", "'DOUBLE_ARRAY'; received type 'OBJECT'"), ("rate", "LONG", "'DOUBLE'")],
)
def test_the_stand_in_refuses_the_tags_that_the_original_client_guesses(
    server, name, tag, complaint
):
    server.runs.append(standin.Run())
    body = {"command": "ACTION", "argument": [standin.datum(name, tag, 1)]}
    with Client(server.url, 60) as link, pytest.raises(SimulatorError, match=complaint):
        link.ask("POST", "/runs/1/rl", body)


def test_it_conforms_with_many_runs_on_one_server_and_stops_them(task, server):
    simhitch.assert_conforms(task(action="rate = { low = 0, high = 500 }"))
    assert [run.status for run in server.runs] == ["STOPPED"] * 3


def test_steps_endings_and_outputs(task):
    with simhitch.make(task(start="initial = 50"), stop_time=3) as simulator:
        reset(simulator)
        steps = [step(simulator, rate=0) for _ in range(3)]
        assert [each.time for each in steps] == [1, 2, 3]
        assert [each.status for each in steps] == [DECIDING, DECIDING, TRUNCATED]
        assert steps[-1].metrics == {"sold": pytest.approx(50 - steps[-1].stock), "waits.mean": 2.5}
        assert reset(simulator, initial=9).stock == 9
        assert step(simulator, rate=5000).status == TERMINATED


def test_infinity_arrives_as_a_number(task):
    with simhitch.make(task(observation="limit = { high = 99, fill = 0 }")) as simulator:
        assert reset(simulator).limit == 99


def test_engine_settings_are_sent_as_configuration(task, server):
    with simhitch.make(task(), start_date="2024-03-01T10:00+02:00", stop_time=2) as simulator:
        reset(simulator, seed=77)
    assert server.runs[0].values == {
        "initial": 0,
        "lag": 0,
        "label": None,
        "{START_TIME}": 0,
        "{START_DATE}": "2024-03-01T08:00:00Z",
        "{STOP_TIME}": 2,
        "{RANDOM_SEED}": 77,
    }


@pytest.mark.parametrize("fault", ["lost", "refused"])
def test_a_run_that_sticks_in_fresh_is_replaced(task, server, fault):
    with simhitch.make(task()) as simulator:
        reset(simulator, seed=4)
        expected = step(simulator, rate=1).stock
        server.fault = fault
        reset(simulator, seed=4)
        assert step(simulator, rate=1).stock == expected
        assert [run.status for run in server.runs] == ["STOPPED", "PAUSED"]


def test_endless_fresh_is_an_error_within_the_deadline(task, server):
    server.fault = "always"
    stuck = pytest.raises(SimulatorError, match="FRESH, with no next decision after 2 s")
    with simhitch.make(task(), deadline=2) as simulator, stuck:
        reset(simulator)


def test_a_failed_run_gives_its_reason_and_a_reset_recovers(task):
    with simhitch.make(task(action="mode = {}")) as simulator:
        reset(simulator)
        with pytest.raises(SimulatorError, match="FAILED: MODEL_ERROR"):
            step(simulator, mode=-1)
        assert reset(simulator, initial=4).stock == 4


def test_without_a_task_there_is_no_reward(server, monkeypatch, tmp_path):
    monkeypatch.setattr(standin, "ACTION", {"rate": "DOUBLE"})
    monkeypatch.setattr(standin.Run, "act", lambda run, action: setattr(run, "steps", 2))
    monkeypatch.setattr(standin, "OBSERVATION", {"stock": "DOUBLE"})
    with simhitch.make(server.url, horizon=1) as simulator:
        assert not simulator.spec.has_reward
        reset(simulator)
        with pytest.warns(MendWarning, match="no reward of its own"):
            assert step(simulator, rate=1).status == TRUNCATED
    (tmp_path / "task.toml").write_text(f"source = '{server.url}'")
    with pytest.raises(InputError, match="no reward of its own; .* add reward ="):
        simhitch.make(tmp_path / "task.toml")


def test_another_kind_of_server_is_refused(server):
    with pytest.raises(InputError, match="not as an Alpyne server does"):
        simhitch.make(server.url + "/elsewhere")


def test_a_published_refusal_is_read(reference):
    published = reference / "anylogic" / "captures" / "v0-published.json"
    response = json.loads(published.read_text(encoding="utf-8"))["error_reply"]["response"]
    reply = Reply(response["status"], response["reason"], json.loads(response["body"]))
    assert reply.complaint.endswith("type 'DOUBLE_ARRAY'; received type 'OBJECT'")
