import importlib
import io
import os
import sys
import tarfile
from pathlib import Path

import pytest

from simhitch.contract import InputError, MendWarning
from simhitch.execution.cluster import bundle
from simhitch.execution.cluster.bundle import loads, pack


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "work").mkdir(parents=True)
    monkeypatch.chdir(home / "work")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return home


def write(folder, *names, text="x"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def packed(home, *things):
    with tarfile.open(fileobj=io.BytesIO(pack(things).archive)) as archive:
        return {Path(home.anchor, name).relative_to(home).as_posix() for name in archive.getnames()}


def test_a_source_takes_its_neighbours_but_no_hidden_file_cache_or_environment(home):
    wanted = {"work/plant.py", "work/physics/heat.py", "work/data/demand é.csv"}
    write(home, *wanted, "work/.env", "work/.git/HEAD", "work/__pycache__/a.pyc", "other.txt")
    write(home, "work/venv/pyvenv.cfg", "work/venv/lib/big.py")
    assert packed(home, "plant.py:Plant") == wanted


def test_names_that_are_not_files_take_nothing(home):
    write(home, "work/private.txt")
    options = {"agents": "node", "sep": "/", "dot": ".", "none": "", "long": "x" * 5000, "n": 3}
    things = "reactor", "CartPole-v1", "mpc(horizon=10)", "dm_env_rpc://127.0.0.1:1", "json:loads"
    assert packed(home, *things, options, "nul\0", len) == set()


def test_policies_and_files_in_options_travel_without_their_neighbours(home):
    wanted = {"work/run/policy.safetensors", "nets/a.graphml", "work/b.csv"}
    write(home, *wanted, "work/run/report.html", "nets/other.graphml")
    options = {"network": "../nets/a.graphml", "nested": {"files": [Path("b.csv")]}}
    assert packed(home, "run/policy.safetensors", options) == wanted


def test_a_task_file_takes_what_it_refers_to(home):
    write(home, "models/plant.py", "models/physics.py", "work/private.txt")
    write(home, "rules/reward.py", text="def reward(level): return -level")
    task = 'source = "../models/plant.py:Plant"\nreward = "../rules/reward.py:reward"'
    write(home, "work/task.toml", text=task)
    assert packed(home, "task.toml") == {
        "work/task.toml",
        "models/plant.py",
        "models/physics.py",
        "rules/reward.py",
    }


def test_an_object_takes_the_package_that_defines_it(home):
    write(home, "lib/my_plant/__init__.py", "lib/my_plant/rates.csv", text="")
    write(home, "lib/my_plant/tank.py", text="class Tank: pass")
    sys.path.append(str(home / "lib"))
    tank = importlib.import_module("my_plant.tank").Tank
    wanted = {f"lib/my_plant/{name}" for name in ("__init__.py", "rates.csv", "tank.py")}
    assert (
        packed(home, tank) == packed(home, tank()) == packed(home, "my_plant.tank:Tank") == wanted
    )
    assert pack([tank]).import_folders[0].endswith("home/lib")


def test_relative_and_absolute_names_hold_in_the_copy(home, tmp_path):
    write(home, "nets/a.txt", text="above")
    write(home, "elsewhere/b.txt", text="absolute")
    names = ["../nets/a.txt", str(home / "elsewhere/b.txt"), home / "elsewhere/b.txt"]
    bag = pack(names)
    pickled = bag.dumps(names)
    home.rename(tmp_path / "gone")
    os.chdir(tmp_path)
    arrived = loads(pickled, bag.unpack(tmp_path))
    assert [type(each) for each in arrived] == [type(each) for each in names]
    assert [Path(each).read_text("utf-8") for each in arrived] == ["above", "absolute", "absolute"]


def test_large_neighbours_stay_behind_with_a_note(home, monkeypatch):
    monkeypatch.setattr(bundle, "MOST_NEIGHBOUR_BYTES", 100)
    write(home, "work/plant.py", "work/deep/small.csv")
    write(home, "work/results.parquet", text="x" * 1000)
    with pytest.warns(MendWarning, match=r"results\.parquet"):
        assert packed(home, "plant.py") == {"work/plant.py", "work/deep/small.csv"}


def test_too_much_in_named_files_is_refused(home, monkeypatch):
    monkeypatch.setattr(bundle, "MOST_NAMED_BYTES", 100)
    write(home, "work/export/model.jar", text="x" * 1000)
    with pytest.raises(InputError, match=r"export.*exceed 100 bytes"):
        pack(["export"])


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_links_are_followed_but_not_in_circles(home):
    write(home, "work/plant.py", "store/rates.csv")
    (home / "work/data").symlink_to(home / "store")
    (home / "work/loop").symlink_to(home / "work")
    (home / "work/broken").symlink_to(home / "nothing")
    assert packed(home, "plant.py") == {"work/plant.py", "work/data/rates.csv"}
