import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import simhitch
from simhitch import InputError, MendWarning, SimhitchError
from simhitch.contract import DECIDING, Actions, Set, Spec, take
from simhitch.datasets import is_dataset, parquet
from simhitch.datasets.folder import group
from tests.comparison import menagerie
from tests.comparison.menagerie import CLERK, Market, Tank, hold


def contents(folder):
    return {
        each.relative_to(folder): each.read_bytes() for each in folder.rglob("*") if each.is_file()
    }


def assert_seen(fields, recorded, live):
    for name, field in fields.items():
        np.testing.assert_array_equal(recorded[name], live[name])
        for member in field.fields if isinstance(field, Set) else ():
            used = np.arange(field.most) < live[name][:, None]
            column = f"{name}.{member}"
            np.testing.assert_array_equal(recorded[column][used], live[column][used])


def replay(simulator, dataset, episode):
    """Gives a fresh simulator an episode's seed, start and actions, and checks every row."""
    tables = {role: dataset.columns(role) for role in dataset.spec.roles}
    tables = {role: take(each, each["episode"] == episode) for role, each in tables.items()}
    first = take(next(iter(tables.values())), slice(1))
    frame = simulator.reset([0], first["seed"], group(first, "start"))
    decided, checked = Counter(), 0
    while True:
        actions = {}
        for role, rows in frame.rows.items():
            table, fields = tables[role], dataset.spec.roles[role].observation
            steps = np.array([decided[role, agent] for agent in rows.agent])
            places = np.searchsorted(table["agent"], rows.agent) + steps
            outcome, answered = take(table, places[steps > 0] - 1), rows.take(steps > 0)
            assert_seen(fields, group(outcome, "next_observation"), answered.observation)
            np.testing.assert_array_equal(outcome["reward"], answered.reward)
            assert (outcome["terminated"] + 2 * outcome["truncated"] == answered.status).all()
            checked += len(answered)
            if len(due := rows.deciding()):
                decision = take(table, places[rows.status == DECIDING])
                assert_seen(fields, group(decision, "observation"), due.observation)
                assert (decision["time"] == frame.time[0]).all()
                actions[role] = Actions(due.world, due.agent, group(decision, "action"))
                decided.update((role, agent) for agent in due.agent)
        if not actions:
            break
        frame = simulator.step(actions)
    assert checked == sum(len(each["step"]) for each in tables.values()) > 0


@pytest.mark.parametrize(
    ("source", "controller", "starts", "options"),
    [
        ("reactor", "pid", None, {}),
        ("reactor", "pid", "grid:2", {"rules": "smpl"}),
        ("flock", "rule", None, {"boids": 5, "horizon": 20}),
        ("routing", "gcasp", None, {"episode_length": 100}),
        ("routing", "random", None, {"episode_length": 100, "agents": "node"}),
        (Market, "random", None, {}),
    ],
)
def test_replaying_an_episode_gives_it_again(tmp_path, source, controller, starts, options):
    how = {"episodes": 7, "starts": starts, "noise": 0.1, "worlds": 3}
    dataset = simhitch.record(source, controller, tmp_path, **how, **options)
    with simhitch.make(source, **options) as simulator:
        for episode in (6, 1):
            replay(simulator, dataset, episode)


def test_the_episodes_are_those_of_compare(tmp_path):
    dataset = simhitch.record(Tank, "random", tmp_path, episodes=40, seed=3)
    result = simhitch.compare(Tank, "random", episodes=40, seed=3)["random"]
    columns = dataset.columns()
    np.testing.assert_array_equal(dataset.episodes["return"], result.returns)
    np.testing.assert_allclose(np.bincount(columns["episode"], columns["reward"]), result.returns)
    assert len(dataset) == result.steps.sum() == len(columns["step"])
    assert dataset.summary()["mean failed"] == f"{result.metrics['failed']:.4g}"


@pytest.mark.parametrize("source", [Tank, Market])
def test_the_files_do_not_depend_on_the_number_of_worlds(tmp_path, source):
    for worlds in (1, 7, 50):
        simhitch.record(
            source, "random", tmp_path / str(worlds), episodes=35, noise=0.2, worlds=worlds
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "7") == contents(tmp_path / "50")
    assert len(contents(tmp_path / "1")) > 1


def test_pandas_and_duckdb_open_the_files_as_they_are(tmp_path):
    dataset = simhitch.record(
        Tank, hold, tmp_path / "tank", episodes=40, starts={"level": [0.5, 1]}
    )
    frame = pd.read_parquet(tmp_path / "tank")
    assert " ".join(frame) == (
        "episode agent step seed time start.level observation.level action.inflow reward"
        " next_observation.level terminated truncated"
    )
    assert frame.iloc[0][["observation.level", "action.inflow"]].tolist() == [0.5, 0.2]
    assert len(frame) == len(dataset) == 40 * 30
    described = json.loads(
        pq.read_schema(tmp_path / "tank/part-00001.parquet").metadata[b"simhitch.dataset"]
    )
    assert (described["format_version"], Spec.from_json(described["spec"])) == (1, dataset.spec)

    buyers = simhitch.record(Market, "random", tmp_path / "market", episodes=9).columns("buyer")
    query = 'select sum(len("observation.offers.kind")) from read_parquet(?)'
    found = duckdb.execute(query, [str(tmp_path / "market/buyer/*.parquet")]).fetchone()
    assert found == (buyers["observation.offers"].sum(),)
    assert len(pd.read_parquet(tmp_path / "market/buyer")) == len(buyers["step"])


def test_noise_is_a_share_of_the_half_range_and_keeps_to_masks(tmp_path):
    inflow = simhitch.record(Tank, lambda _: 0.05, tmp_path / "a", noise=0.1).columns()[
        "action.inflow"
    ]
    assert (inflow.mean(), inflow.std()) == pytest.approx((0.05, 0.01), rel=0.05)

    def first_desk(seen):
        return {"price": [0.5, 0.5]} if "camera" in seen else {"desk": 0, "lots": 4}

    buyers = simhitch.record(Market, first_desk, tmp_path / "b", noise=0.5).columns("buyer")
    desk = buyers["action.desk"]
    assert (desk != 0).mean() == pytest.approx(0.25, abs=0.05)
    assert buyers["allowed.desk"][np.arange(len(desk)), desk].all()
    assert not buyers["allowed.desk"].all()
    assert {3, 4} <= set(buyers["action.lots"]) <= {1, 2, 3, 4}


def test_after_a_kill_every_file_is_whole_and_resume_gives_the_same(cli, tmp_path):
    (tmp_path / "stalling.py").write_text(
        "import itertools, os, time\ncalls = itertools.count()\n"
        "def act(seen):\n"
        "    if next(calls) == 2500 and 'STALL' in os.environ:\n        time.sleep(600)\n"
        "    return 0.05\n"
    )
    command = "record", f"{menagerie.__file__}:Tank", "stalling.py:act", "--noise", "0.1", "--out"
    stalling = [sys.executable, "-m", "simhitch", *command, "cut"]
    with subprocess.Popen(stalling, cwd=tmp_path, env=os.environ | {"STALL": "1"}) as process:
        while not (tmp_path / "cut/part-00001.parquet").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    with pytest.warns(MendWarning, match="holds 64 of 100 episodes"):
        assert len(simhitch.load_dataset(tmp_path / "cut").to_d4rl()["rewards"]) == 64 * 30
    assert "--resume" in cli(*command, "cut").stderr
    assert "episodes     100" in cli(*command, "cut", "--resume", "--worlds", 5).stdout
    cli(*command, "whole")
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_loses_nothing_already_written(tmp_path, monkeypatch):
    full, write = tmp_path / "full", parquet.write

    def filling(path, *rest):
        if path.match("role-1/.part-00002.*"):
            path.symlink_to("/dev/full")
        write(path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(parquet, "write", filling)
        with pytest.raises(SimhitchError, match=r"part-00002.parquet: No space left.*--resume"):
            simhitch.record(Market, "random", full, episodes=14)
    with pytest.warns(MendWarning, match="holds 8 of 14"):
        assert simhitch.load_dataset(full).columns("buyer")["episode"].max() == 7
    for _ in range(2):  # the second has nothing left to do
        simhitch.record(Market, "random", full, episodes=14, resume=True)
    simhitch.record(Market, "random", tmp_path / "whole", episodes=14)
    assert contents(full) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"noise": 0.1}, {"episodes": 3}, {"starts": [1.0, 1.2]}, {"horizon": 9}]
)
def test_resume_refuses_other_settings(tmp_path, change):
    settings = {"episodes": 2, "starts": [1.0, 1.1]}
    simhitch.record(Tank, hold, tmp_path, **settings)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"cannot resume .*{next(iter(change))}"):
        simhitch.record(Tank, hold, tmp_path, resume=True, **settings | change)
    assert contents(tmp_path) == before


def test_overwrite_replaces_the_dataset_and_nothing_else(tmp_path):
    simhitch.record(Tank, hold, tmp_path, episodes=40)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="unknown controller"):
        simhitch.record(Tank, "nobody", tmp_path, overwrite=True)
    assert len(contents(tmp_path)) == 3
    assert len(simhitch.record(Tank, hold, tmp_path, episodes=2, overwrite=True)) == 60
    assert {each.name for each in tmp_path.iterdir()} == {"notes.txt", "part-00000.parquet"}


def stopping(error, after):
    calls = itertools.count()

    def act(seen):
        if next(calls) == after:
            raise error
        return 0.05

    return act


@pytest.mark.parametrize("after", [0, 1500])
def test_an_overwrite_that_fails_leaves_the_earlier_dataset(tmp_path, after):
    simhitch.record(Tank, hold, tmp_path, episodes=40)
    before = contents(tmp_path)
    with pytest.raises(SimhitchError, match="broken"):
        simhitch.record(Tank, stopping(ValueError("broken"), after), tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("earlier", [Tank, Market])
def test_an_overwrite_that_is_stopped_can_be_resumed(tmp_path, earlier):
    cut, whole = tmp_path / "cut", tmp_path / "whole"
    steps = len(simhitch.record(earlier, "random", cut, episodes=3))
    with pytest.raises(KeyboardInterrupt):
        simhitch.record(Tank, stopping(KeyboardInterrupt, 1500), cut, overwrite=True)
    assert len(simhitch.load_dataset(cut)) == steps
    simhitch.record(Tank, stopping(KeyboardInterrupt, 2500), cut, resume=True)
    simhitch.record(Tank, stopping(None, None), whole)
    assert contents(cut) == contents(whole)
    assert sorted(os.listdir(cut)) == sorted(os.listdir(whole))


def test_overwrite_spares_what_others_wrote(tmp_path):
    simhitch.record(Tank, hold, tmp_path, episodes=2)
    simhitch.record(Tank, hold, tmp_path / "other", episodes=2)
    (tmp_path / "_faults").mkdir()
    for name in ("0.json", "notes.json"):
        (tmp_path / "_faults" / name).write_text("{}")
    kept = contents(tmp_path).keys() - {Path("_faults/0.json")}
    simhitch.record(Tank, hold, tmp_path, episodes=1, overwrite=True)
    assert contents(tmp_path).keys() == kept

    pd.DataFrame({"mine": [1]}).to_parquet(tmp_path / "part-00007.parquet")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="part-00007.parquet was not written by simhitch"):
        simhitch.record(Tank, hold, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_has_one_writer(tmp_path):
    def act(seen):
        with pytest.raises(InputError, match="another run is writing"):
            simhitch.record(Tank, hold, tmp_path, overwrite=True)
        return 0.05

    assert len(simhitch.record(Tank, act, tmp_path, episodes=1, horizon=2)) == 2


def test_no_step_of_a_lost_episode_is_kept(tmp_path):
    how = {"starts": [0.6, 1.4, 0.8], "workers": 1, "worlds": 1}
    dataset = simhitch.record(
        f"{menagerie.__file__}:Tank", hold, tmp_path, crashes_above=1.2, **how
    )
    assert dataset.episodes["lost"].tolist() == [False, True, False]
    assert set(pd.read_parquet(tmp_path)["episode"]) == {0, 2}
    assert (dataset.summary()["lost episodes"], len(dataset)) == ("1", 60)


def test_what_cannot_be_read_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="is not a dataset"):
        simhitch.load_dataset(tmp_path)
    assert not is_dataset(tmp_path)
    dataset = simhitch.record(Market, "random", tmp_path / "market", episodes=1)
    assert is_dataset(dataset.path)
    with pytest.raises(InputError, match=f"role= one of buyer, {CLERK}"):
        dataset.to_d4rl()
    with pytest.raises(InputError, match=r"not the folder of one whole dataset; try .*market$"):
        simhitch.load_dataset(tmp_path / "market/buyer")

    file = tmp_path / "market/buyer/part-00000.parquet"
    table = pq.read_table(file)
    pq.write_table(
        table.replace_schema_metadata({"simhitch.dataset": '{"format_version": 2}'}), file
    )
    with pytest.raises(InputError, match=r"format version 2.*upgrade simhitch"):
        simhitch.load_dataset(dataset.path)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match=r"part-00000\.parquet is damaged"):
        simhitch.load_dataset(dataset.path)
