"""Against the real Alpyne 1.2 server, over the stand-in engine."""

import math
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import InputError, MendWarning, SimulatorError
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED
from simhitch.sources.anylogic.client import Client
from simhitch.tasks.draft import draft_task
from tests.driving import reset, step
from tests.sources.anylogic.double import write_task

pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")

EXAMPLE = Path(__file__).parents[3] / "examples" / "anylogic"
TEN = "weights = { shape = [10], low = -5, high = 5 }"
WITH_MODE = "rate = {}\nmode = {}"


@pytest.fixture
def task(tmp_path, url):
    return partial(write_task, tmp_path, url)


@pytest.fixture
def sent(monkeypatch):
    """Every request that is made, as (method, path, body)."""
    requests, send = [], Client.send

    def noting(link, method, path, body=None):
        requests.append((method, path, body))
        return send(link, method, path, body)

    monkeypatch.setattr(Client, "send", noting)
    return requests


def test_a_numpy_action_of_ten_arrives_intact(task):
    weights = np.random.default_rng(0).uniform(-5, 5, 10)
    with simhitch.make(task(observation=TEN, action=TEN)) as simulator:
        with pytest.warns(MendWarning, match="'weights' is null until the model sets it"):
            assert reset(simulator).weights == [0] * 10
        assert step(simulator, weights=weights).weights == weights.tolist()


def test_every_type_crosses_in_both_directions(task):
    path = task(
        observation="""
            cells = {}
            big = {}
            low = {}
            list = {}
            lastMode = {}
            odds = {}
            name = { choices = ["toy", "north"] }
        """,
        action="cells = { shape = [2, 2] }\nmode = 2",
        start="label = 'north'\ncosts = [1.5, 2, 3]\nwild = false",
    )
    with simhitch.make(path) as simulator:
        first = reset(simulator)
        assert (first.cells, first.list, first.odds) == ([[1, 2], [3, 4]], [1.5, 2], [1.5, 2, 3])
        assert (first.big, first.low, first.name) == (2**53 + 1, 1, 1)
        second = step(simulator, cells=np.array([[9, 8], [7, 6]]))
        assert (second.cells, second.lastMode) == ([[9, 8], [7, 6]], 2)


def test_a_non_finite_value_matters_only_where_it_is_observed(task):
    with simhitch.make(task(start="wild = true\ninitial = 7")) as simulator:
        assert reset(simulator).stock == 7
    with simhitch.make(task(observation="odd = {}", start="wild = true")) as simulator:
        with pytest.raises(SimulatorError, match="'odd' is nan"):
            reset(simulator)
        assert reset(simulator, wild=0).odd == 0


def test_fill_stands_in_for_non_finite_values(task):
    observation = "odds = { shape = [5], high = 9, fill = -1 }"
    with simhitch.make(task(observation=observation, start="wild = true")) as simulator:
        assert reset(simulator).odds == [9, -1, -1, 1e-7, 1e21]


def test_a_setting_may_be_infinite(task):
    path = task(observation="odds = { high = 9, fill = 0 }", start="costs = [inf, 1]")
    with simhitch.make(path, stop_time=math.inf) as simulator:
        reset(simulator)
        last = [step(simulator, rate=0) for _ in range(12)][-1]
        assert (last.odds, last.status, last.time) == ([9, 1], DECIDING, 12)


def test_the_same_seed_repeats_and_another_does_not(task):
    with simhitch.make(task()) as simulator:

        def episode(seed):
            reset(simulator, seed)
            return [step(simulator, rate=5).stock for _ in range(10)]

        assert episode(7) == episode(7) != episode(8)


def test_it_conforms(task):
    path = task(action=f"rate = {{ low = 0, high = 300 }}\n{TEN}")
    simhitch.assert_conforms(path, worlds=1)


def test_endings(task):
    with simhitch.make(task(action=WITH_MODE), stop_time=2) as simulator:
        reset(simulator)
        statuses = [step(simulator, rate=0, mode=0).status for _ in range(2)]
        assert statuses == [DECIDING, TRUNCATED]
        reset(simulator)
        assert step(simulator, rate=5000, mode=0).status == TERMINATED
        reset(simulator)
        finished = step(simulator, rate=500, mode=-3)
        assert (finished.status, finished.time) == (TERMINATED, 1) and finished.stock > 490
        assert reset(simulator, initial=2000).status == TERMINATED


@pytest.mark.parametrize(
    ("options", "times"),
    [
        ({"start_time": 5, "stop_time": 7}, [6, 7]),
        ({"start_date": "2024-03-01", "stop_date": "2024-03-04T01:00+01:00"}, [1, 2, 3]),
        ({"start_date": "2024-03-01", "stop_date": "2024-03-13"}, list(range(1, 13))),
        ({"start_date": "2024-03-01", "time_unit": "hour"}, list(range(1, 11))),
    ],
)
def test_engine_settings(task, options, times):
    with simhitch.make(task(), **options) as simulator:
        reset(simulator)
        steps = [step(simulator, rate=0) for _ in times]
    assert [each.time for each in steps] == times
    assert steps[-1].status == TRUNCATED


def test_outputs_are_metrics_at_the_end(task):
    with simhitch.make(task(top="horizon = 3", start="initial = 50")) as simulator:
        assert simulator.spec.metrics["leadTime"].unit == "hour"
        reset(simulator)
        last = [step(simulator, rate=0) for _ in range(3)][-1]
    sold = pytest.approx(50 - last.stock)
    assert last.metrics == {"waits.mean": 0, "level.mean": 0, "sold": sold, "leadTime": 1.5}


def test_named_outputs_are_read_at_every_step(task):
    names = "metrics = ['sold', 'history.ymean', 'simple.mean', 'waits.min']"
    with simhitch.make(task(top=names)) as simulator:
        with pytest.warns(MendWarning, match="'waits.min' is at times empty or infinite"):
            reset(simulator)
        now = step(simulator, rate=0)
    assert list(now.metrics.values()) == [pytest.approx(-now.stock), 5.5, 0.5, 0]


def test_a_reward_reads_outputs_and_fields_that_are_not_observed(task, tmp_path):
    (tmp_path / "reward.py").write_text("def reward(sold, cells): return sold + cells.sum()")
    path = task()
    path.write_text(path.read_text().replace("'stock'", "'reward.py'"))
    with simhitch.make(path) as simulator:
        reset(simulator)
        now = step(simulator, rate=0)
    assert now.reward == pytest.approx(10 - now.stock)


def test_no_observation_is_stale_in_2000_steps(task):
    observation = "lastRate = {}\nstock = {}"
    with simhitch.make(task(observation=observation), stop_time=50) as simulator:
        for episode in range(40):
            slowness = [{}, {"applyMs": 15}, {"busyMs": 2}, {"stallMs": 15}, {}][episode % 5]
            before = reset(simulator, episode, initial=episode, **slowness)
            assert (before.stock, before.time) == (episode, 0)
            for day in range(1, 51):
                rate = 1 + day / 10
                now = step(simulator, rate=rate)
                assert (now.time, now.lastRate) == (day, rate)
                assert 0 < before.stock + rate - now.stock < 10  # one day's demand
                before = now


def test_the_servers_own_lock_is_stale_with_slow_action_code(task, url):
    """Which shows that the test above has something to catch."""
    with simhitch.make(task()) as simulator, Client(url, 60) as link:
        reset(simulator, applyMs=2000)
        link.ask("PATCH", "/rl", {"action": {"rate": 1, "weights": [], "cells": []}})
        assert link.ask("GET", "/lock?state=PAUSED&timeout=9000")["time"] == 0


def test_decisions_at_one_model_time_are_not_stale(task):
    with simhitch.make(task(action=WITH_MODE)) as simulator:
        before = reset(simulator, stallMs=30)
        for mode in (0, 4, 4, 0, 4, 0):
            now = step(simulator, rate=20, mode=mode)
            assert now.time == before.time + (mode == 0) and now.stock > before.stock
            before = now


def test_a_first_decision_that_comes_later_is_awaited(task):
    with simhitch.make(task(start="warmsUp = true\nstallMs = 100")) as simulator:
        assert [reset(simulator, seed).time for seed in range(3)] == [1, 1, 1]


def test_action_code_that_outlasts_our_patience_is_awaited(task):
    with simhitch.make(task()) as simulator:
        reset(simulator, applyMs=2500, stallMs=50)
        assert step(simulator, rate=0).time == 1


def test_observation_code_is_not_run_while_the_model_is_busy(task, sent):
    with simhitch.make(task()) as simulator:
        reset(simulator, busyMs=300)
        sent.clear()
        step(simulator, rate=0)
    assert [path for _, path, _ in sent].count("/status") == 1


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"wieghts": [0] * 10}, "did you mean 'weights'"),
        ({"weights": [0] * 9}, r"'weights' has shape \(9,\), but is declared as \(10,\)"),
        ({"mode": 2.7}, "'mode' is 2.7, where a whole number is due"),
        ({"rate": math.nan}, "'rate' is nan"),
    ],
)
def test_a_bad_action_is_refused_before_it_is_sent(task, sent, change, complaint):
    with simhitch.make(task(action=f"{WITH_MODE}\n{TEN}")) as simulator:
        reset(simulator)
        sent.clear()
        with pytest.raises(SimulatorError, match=complaint):
            step(simulator, **{"rate": 1, "mode": 0, "weights": [0] * 10} | change)
    assert not sent


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"observation": "stok = {}"}, "observation field 'stok'; did you mean 'stock'"),
        ({"observation": "weights = {}"}, r"weights: .* length \(double\[\], empty after a reset"),
        ({"observation": "when = {}"}, r"when: it holds no numbers \(Date\)"),
        ({"action": "rat = {}"}, "did you mean 'rate'"),
        ({"action": "weights = {}"}, r"\[action\] weights: the model does not tell its length"),
        ({"action": "weights = { shape = [2, 5] }"}, r"does not fit its type \(double\[\]\)"),
        ({"action": "rate = { shape = [3] }"}, r"rate: its shape is \[\], not \[3\]"),
        ({"action": "rate = {}\nmode = 2.7"}, r"\[action\] mode: it is 2.7, where a whole number"),
        ({"start": "inital = 5"}, "did you mean 'initial'"),
        ({"start": "initial = nan"}, r"\[start\] initial: it is nan"),
        ({"start": "initial = 'much'"}, "initial: it is 'much', where numbers are due"),
        ({"start": "busyMs = 2.7"}, "busyMs: it is 2.7"),
        ({"start": "costs = 3"}, "costs: the model does not tell its length"),
        ({"start": "costs = { shape = [3], value = [1, 2] }"}, r"costs: it has shape \(2,\)"),
        ({"top": "metrics = ['sould']"}, "did you mean 'sold'"),
    ],
)
def test_a_task_that_does_not_fit_the_model_is_refused(task, parts, complaint):
    with pytest.raises(InputError, match=f"task.toml: .*{complaint}"):
        simhitch.make(task(**parts))


def test_errors_carry_the_models_message_and_a_reset_recovers(task):
    with simhitch.make(task(action=WITH_MODE)) as simulator:
        with pytest.raises(SimulatorError, match="toy configuration refused"):
            reset(simulator, initial=-1)
        for mode in (-1, -2):
            reset(simulator)
            with pytest.raises(SimulatorError, match="MODEL_ERROR"):
                step(simulator, rate=0, mode=mode)
        reset(simulator)
        with pytest.raises(SimulatorError, match="out of range of int"):
            step(simulator, rate=0, mode=2**40)
        assert reset(simulator, initial=3).stock == 3


def test_a_second_client_is_noticed(task):
    with simhitch.make(task()) as ours, simhitch.make(task()) as theirs:
        reset(ours)
        reset(theirs)
        with pytest.raises(SimulatorError, match="another client is using this server"):
            step(ours, rate=0)


def test_one_server_is_one_world(task):
    with pytest.raises(InputError, match="holds one run"):
        simhitch.make(task(), worlds=2)


def test_a_model_with_array_actions_needs_a_task(url):
    with pytest.raises(InputError, match="`simhitch init` drafts one"):
        simhitch.make(url)


def test_a_draft_runs_once_it_is_filled_in(url, tmp_path):
    path = tmp_path / "task.toml"
    unfilled = draft_task(url, path, {"stop_time": 2})
    assert {"reward", "action.rate.low", "action.weights.shape"} <= set(unfilled)
    text = path.read_text()
    assert "\ncells = { shape = [2, 2], integer = true }" in text
    with pytest.raises(InputError, match='replace each "TODO" first: reward, action.rate.low'):
        simhitch.make(path)
    text = text.replace('reward = "TODO"', 'reward = "stock"').replace('"TODO"', "2")
    path.write_text(text)
    with simhitch.make(path) as simulator:
        reset(simulator)
        action = {"rate": 2, "mode": 2, "weights": [2, 2], "cells": [[2, 2], [2, 2]]}
        assert [step(simulator, **action).status for _ in range(2)] == [DECIDING, TRUNCATED]


def test_a_policy_trains(url, tmp_path):
    pytest.importorskip("stable_baselines3")
    path = shutil.copytree(EXAMPLE, tmp_path / "example") / "task.toml"
    path.write_text(path.read_text().replace("export.zip", url))
    settings = {"rollout": 256, "epochs": 10, "gamma": 0.8, "learning_rate": 3e-3}
    simhitch.train(path, tmp_path / "run", steps=2500, seed=0, settings=settings, episodes=2)
    policy = tmp_path / "run" / "policy.safetensors"
    steady = lambda observation: 5.0  # noqa: E731 - it meets the mean demand
    results = simhitch.compare(path, [policy, steady], episodes=10).to_json()["controllers"]
    trained, constant = (np.mean(each["returns"]) for each in results)
    assert trained > constant + 1
