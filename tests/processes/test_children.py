import ctypes
import os
import subprocess
import sys
import textwrap
import threading
import time

import psutil
import pytest

from simhitch import InputError
from simhitch.processes.children import Child, ChildDiedError
from simhitch.processes.guardian import is_alive

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


def all_end(processes, within=30):
    deadline = time.monotonic() + within
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_alive, processes))


def test_a_child_answers_prints_where_it_is_told_and_says_how_it_ended(tmp_path):
    def job(connection):
        print("from Python")
        os.write(2, b"from C\n")
        connection.send(connection.recv()(20))
        os._exit(3)

    with (tmp_path / "log").open("wb") as log, Child(job, output=log) as child:
        child.send(lambda number: number + 1)
        assert child.receive() == 21
        with pytest.raises(ChildDiedError, match="exited with code 3"):
            child.receive()
    assert (tmp_path / "log").read_text().splitlines() == ["from Python", "from C"]


@posix
def test_a_crash_is_seen_and_its_orphans_end_although_a_fork_holds_the_connection():
    def crashes(connection):
        if not (forked := os.fork()):
            time.sleep(600)
        connection.send(forked)
        ctypes.string_at(0)

    with Child(crashes) as child:
        orphan = psutil.Process(child.receive())
        with pytest.raises(ChildDiedError, match="killed by SIGSEGV"):
            child.receive(60)
        assert "in crashes" in child.stack()
    assert all_end([orphan])


@posix
def test_a_hung_child_misses_its_deadline_shows_where_and_closes_with_its_family():
    def hangs(connection):
        connection.send(subprocess.Popen(SLEEPER, start_new_session=True).pid)
        ctypes.PyDLL(None).sleep(600)
        time.sleep(600)

    child = Child(hangs)
    family = [psutil.Process(child.receive()), psutil.Process(child.pid)]
    with pytest.raises(TimeoutError):
        child.receive(0.3)
    assert "in hangs" in child.stack()
    child.close(grace=0.1)
    child.close()
    assert all_end(family)


def test_a_child_that_is_forgotten_ends():
    child = Child(lambda connection: connection.recv())
    process = psutil.Process(child.pid)
    del child
    assert not is_alive(process)


def test_a_job_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent to another process .*lock"):
        Child(lambda connection: lock)


@posix
def test_nothing_outlives_a_killed_script_whose_child_holds_the_gil(tmp_path):
    script = f"""
        import ctypes, subprocess, time
        from simhitch.processes.children import Child

        class Job:
            def __call__(self, connection):
                subprocess.Popen({SLEEPER}, start_new_session=True)
                connection.send("hanging")
                ctypes.PyDLL(None).sleep(600)

        child = Child(Job())
        print(child.receive(), flush=True)
        time.sleep(600)
    """
    (tmp_path / "unguarded.py").write_text(textwrap.dedent(script))
    with subprocess.Popen([sys.executable, tmp_path / "unguarded.py"], stdout=-1) as parent:
        try:
            assert parent.stdout.readline() == b"hanging\n"
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
        assert len(family) == 3  # the guardian, the child and the sleeper
        assert all_end(family)
