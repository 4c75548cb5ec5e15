"""On a cluster of two nodes on this machine, which is started once."""

import json
import os
import shutil
import sys
import threading
import time

import pytest

import simhitch
from simhitch.contract import InputError, SimulatorError

ray = pytest.importorskip("ray")

from ray.cluster_utils import Cluster as Nodes  # noqa: E402

from simhitch.execution.cluster import Cluster, tasks  # noqa: E402
from simhitch.execution.cluster.connection import loopback_only  # noqa: E402

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("two nodes")]

PLANT = """
import os, pathlib, time
import simhitch
from leak import leak

class Tank(simhitch.Model):
    level = simhitch.observed(0, 2)
    inflow = simhitch.control(0, 0.1)
    horizon = 20
    gate = None

    def start(self, rng):
        self.level = rng.uniform(0.5, 1.5)
        if self.gate:
            wait_at(pathlib.Path(self.gate.removeprefix("at ")))

    def advance(self, rng):
        self.level += self.inflow - leak(self.level) + rng.normal(0, 0.01)

    def reward(self):
        return -abs(self.level - 1)

def wait_at(gate):
    import ray
    node = ray.get_runtime_context().get_node_id()
    with (gate / node).open("a") as starts:
        starts.write(".")
    while (gate / node).stat().st_size > 6 and not (gate / f"open to {node}").exists():
        time.sleep(0.05)

def keep(observation):
    return {"inflow": leak(observation["level"])}
"""
LEAK = """
import pathlib

def leak(level):
    return float((pathlib.Path(__file__).parent / "data/rate.txt").read_text()) * level
"""
QUICK_TO_NOTICE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


@pytest.fixture(scope="module")
def nodes():
    with loopback_only():
        nodes = Nodes()
        try:
            nodes.add_node(num_cpus=1, include_dashboard=False, _system_config=QUICK_TO_NOTICE)
            nodes.add_node(num_cpus=1)
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "models/data").mkdir(parents=True)
    (tmp_path / "models/plant.py").write_text(PLANT, encoding="utf-8")
    (tmp_path / "models/leak.py").write_text(LEAK, encoding="utf-8")
    (tmp_path / "models/data/rate.txt").write_text("0.05", encoding="utf-8")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("leak", None)


def returns(comparison):
    return [each["returns"] for each in comparison.to_json()["controllers"]]


def test_the_command_gives_the_returns_of_one_process(nodes, work, cli):
    command = "compare", "models/plant.py:Tank", "random", "models/plant.py:keep", "--json"
    here, there = (cli(*command, *more) for more in ([], ["--ray", nodes.address]))
    assert there.returncode == 0, there.stderr
    assert json.loads(there.stdout)["controllers"] == json.loads(here.stdout)["controllers"]


def test_a_node_killed_half_way_changes_no_return(nodes, work):
    source, controllers = "../models/plant.py:Tank", ["random", "../models/plant.py:keep"]
    expected = returns(simhitch.compare(source, controllers, episodes=12, seed=5))
    doomed = next(iter(nodes.worker_nodes))
    (gate := work / "gate").mkdir()
    killed = threading.Event()

    def kill_once_it_waits_in_its_seventh_episode():
        starts, deadline = gate / doomed.node_id, time.monotonic() + 300
        while time.monotonic() < deadline and not killed.wait(0.05):
            if starts.exists() and starts.stat().st_size > 6:
                nodes.remove_node(doomed, allow_graceful=False)
                killed.set()
        # Not to the doomed node, whose worker outlives it by a moment and might yet answer.
        (gate / f"open to {nodes.head_node.node_id}").touch()

    threading.Thread(target=kill_once_it_waits_in_its_seventh_episode, daemon=True).start()
    found = simhitch.compare(
        source, controllers, episodes=12, seed=5, ray=nodes.address, gate=f"at {gate}"
    )
    nodes.add_node(num_cpus=1)
    assert killed.is_set()
    assert sum(each.stat().st_size for each in gate.iterdir()) > 24  # an episode ran twice
    assert returns(found) == expected


def test_files_arrive_and_errors_are_one_line(nodes, work, monkeypatch):
    def first_level(source):
        with simhitch.make(source) as tank:
            return tank.reset([0], [1]).rows["agent"].observation["level"][0]

    def fail(how):
        if how == "import":
            import only_on_the_driver  # noqa: F401
        if how == "simulator":
            raise SimulatorError("is nan", field="level", world=3)
        if how == "crash":
            os._exit(1)
        return 1 / 0

    monkeypatch.setattr(tasks, "RETRIES", 1)
    names = ["../models/plant.py:Tank", f"{work}/models/plant.py:Tank"]
    expected = first_level(names[0])
    with Cluster(nodes.address, names) as cluster:
        shutil.rmtree(work / "models")
        assert list(cluster.map(first_level, names)) == [expected] * 2
        for how, kind, message in [
            ("import", InputError, "worker on .* lacks the package 'only_on_the_driver'"),
            ("simulator", SimulatorError, r"^'level' is nan \(world 3\)$"),
            ("other", simhitch.SimhitchError, "worker on .*: ZeroDivisionError"),
            ("crash", SimulatorError, "crashed its Ray worker 2 times"),
        ]:
            with pytest.raises(kind, match=message):
                list(cluster.map(fail, [how]))

        monkeypatch.setattr("simhitch.execution.cluster.tasks.__version__", "99")
        with pytest.raises(InputError, match=r"has simhitch [\d.]+, but this is 99"):
            list(cluster.map(abs, [1]))
        with pytest.raises(InputError, match="connected to Ray already"), Cluster("local"):
            pass
        with Cluster("auto"):
            pass
        assert ray.is_initialized()
    assert not ray.is_initialized()
