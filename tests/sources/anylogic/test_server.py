"""Launching the real server, and what becomes of its process."""

import os
import shutil
import socket
import subprocess
import sys
import time
import zipfile

import numpy as np
import psutil
import pytest

import simhitch
from simhitch import InputError, SimulatorError
from simhitch.contract import AGENT, LOST, RUNNING, Actions
from simhitch.sources.anylogic import server
from tests.driving import reset, step
from tests.sources.anylogic.double import write_task

WITH_MODE = "rate = {}\nmode = {}"


def javas(process=None):
    family = (process or psutil.Process()).children(recursive=True)
    return {each for each in family if each.name().startswith("java")}


def assert_end(processes):
    assert processes
    deadline = time.monotonic() + 60
    for process in processes:
        with pytest.raises(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"{process} lives on"
                time.sleep(0.05)
            raise psutil.NoSuchProcess(process.pid)


def step_all(simulator, **action):
    worlds = np.arange(simulator.worlds)
    values = {name: np.broadcast_to(each, len(worlds)) for name, each in action.items()}
    return simulator.step({AGENT: Actions(worlds, 0 * worlds, values)})


def test_worlds_from_a_zip_step_at_once_and_leave_nothing(export, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    archive = shutil.make_archive(tmp_path / "my model", "zip", export.parent, export.name)
    others = javas()
    with simhitch.make(write_task(tmp_path, archive), worlds=2) as simulator:
        ours = javas() - others
        simulator.reset([0, 1], [5, 5], {"busyMs": [1500, 1500]})
        began = time.monotonic()
        stock = step_all(simulator, rate=[0, 100]).rows[AGENT].observation["stock"]
        assert time.monotonic() - began < 3  # which the two sleeps would take in turn
        assert stock[1] - stock[0] == pytest.approx(100)
    assert len(ours) == 2 and not any(each.is_running() for each in ours)
    assert not any(scratch.iterdir())


def test_errors_hangs_and_death_show_their_cause(export, tmp_path):
    path = write_task(tmp_path, export / "model.jar", action=WITH_MODE)
    with simhitch.make(path, deadline=8, logs=tmp_path / "logs") as simulator:
        for mode, cause in ((-1, r"toy event failed \(Main.java:\d+\)"), (-2, "action refused")):
            reset(simulator, 3)
            with pytest.raises(SimulatorError, match=f"{cause}.*seed 3 replays it") as caught:
                step(simulator, rate=0, mode=mode)
            assert "\n" not in str(caught.value)
        reset(simulator, busyMs=9000)
        with pytest.raises(SimulatorError, match="RUNNING, with no next decision after 8 s"):
            step(simulator, rate=0, mode=0)
        reset(simulator)
        with pytest.raises(SimulatorError, match="cannot be reached .*; Java exited with code 3"):
            step(simulator, rate=0, mode=-4)
    (log,) = (tmp_path / "logs").glob("*/model.log")
    assert "toy event failed" in log.read_text()


def test_workers_replace_a_server_that_dies(export, tmp_path):
    path = write_task(tmp_path, export, action=WITH_MODE)
    others = javas()
    with simhitch.make(path, workers=1, timeout=120) as simulator:
        reset(simulator)
        assert step_all(simulator, rate=0, mode=-4).state[0] == LOST
        reset(simulator)
        assert step_all(simulator, rate=0, mode=0).state[0] == RUNNING
        ours = javas() - others
    assert_end(ours)


@pytest.mark.parametrize("guard_too", [False, True])
def test_java_ends_when_we_are_killed(export, tmp_path, guard_too):
    if guard_too and sys.platform != "linux":
        pytest.skip("only Linux can end a process whose guard is killed")
    script = "import simhitch, sys; model = simhitch.make(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", script, write_task(tmp_path, export)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as python:
        python.stdout.readline()
        (java,) = javas(psutil.Process(python.pid))
        family = psutil.Process(python.pid).children(recursive=True)
        for each in family if guard_too else ():
            if each != java:
                each.kill()
        python.kill()
    assert_end(family)
    assert guard_too or not any(tmp_path.glob("simhitch-*"))


def test_a_port_that_is_taken_meanwhile_is_left_alone(export, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = [server._free_port(), taken.getsockname()[1]]
        monkeypatch.setattr(server, "_free_port", ports.pop)
        simhitch.make(write_task(tmp_path, export)).close()
    assert not ports


def test_an_export_without_its_engine_says_so(export, tmp_path):
    shutil.copy(export / "model.jar", tmp_path)
    with pytest.raises(SimulatorError, match="did not start.*NoClassDefFoundError: com/anylogic"):
        simhitch.make(tmp_path)


def test_an_export_of_another_experiment_says_so(export, tmp_path):
    shutil.copytree(export / "lib", tmp_path / "lib")
    zipfile.ZipFile(tmp_path / "model.jar", "w").close()
    with pytest.raises(SimulatorError, match="did not start.*RL experiment not found"):
        simhitch.make(tmp_path)


def test_a_model_for_a_newer_java_says_so(export, tmp_path):
    shutil.copytree(export / "lib", tmp_path / "lib")
    with (
        zipfile.ZipFile(export / "model.jar") as old,
        zipfile.ZipFile(tmp_path / "model.jar", "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, content[:7] + b"\xff" + content[8:] if ".class" in name else content)
    with pytest.raises(SimulatorError, match="UnsupportedClassVersionError.*use Java 17 or newer"):
        simhitch.make(tmp_path)


def test_a_bad_java_option_says_so(export):
    with pytest.raises(SimulatorError, match="Java exited with code 1.*Unrecognized option: -much"):
        simhitch.make(export, java_options="-much")


def test_what_is_no_export_is_refused(tmp_path):
    (tmp_path / "broken.zip").write_text("text")
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    for name, complaint in {
        "broken.zip": "cannot be unpacked",
        "empty.zip": "holds no model.jar",
        "emty.zip": "did you mean .*empty.zip",
        ".": "is a folder that holds no simulator",
    }.items():
        with pytest.raises(InputError, match=complaint):
            simhitch.make(tmp_path / name)
    (tmp_path / "model.jar").touch()
    with pytest.raises(InputError, match="needs Java 17 or newer, and there is none at"):
        simhitch.make(tmp_path, java=str(tmp_path / "jdk"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"stoptime": 3}, "did you mean 'stop_time'"),
        ({"stop_time": "soon"}, "stop_time must be a number"),
        ({"stop_time": float("nan")}, "stop_time must be a number"),
        ({"start_time": 5, "stop_time": 2}, "later than start_time"),
        ({"stop_time": 2, "stop_date": "2030-01-01"}, "not both"),
        ({"start_date": "1/2/2024"}, "a date like"),
        ({"time_unit": "days"}, "did you mean 'DAY'"),
        ({"deadline": 0}, "positive number of seconds"),
        ({"worlds": 1000}, "from 1 to 256"),
    ],
)
def test_bad_options_are_refused_before_anything_is_launched(options, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.make("absent.zip", **options)


def test_an_address_that_is_dead_or_silent_is_an_error():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(SimulatorError, match=f"{url}: the server cannot be reached"):
            simhitch.make(url)
        silent.listen()
        with pytest.raises(SimulatorError, match="has not answered GET /version after 0.3 s"):
            simhitch.make(url, deadline=0.3)
    with pytest.raises(InputError, match="not a server's address"):
        simhitch.make("http://127.0.0.1:port")
