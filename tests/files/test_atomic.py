import errno
import subprocess
import sys

import pytest

from simhitch import InputError, SimhitchError
from simhitch.files.atomic import check_unused, replacing, sole_writer

KILLED = """
import os, pathlib, sys
from simhitch.files.atomic import replacing, sole_writer
with sole_writer(sys.argv[1]), replacing(pathlib.Path(sys.argv[1], "a.txt")) as partial:
    partial.write_text("half")
    os._exit(9)
"""


def test_a_second_writer_is_refused_and_leaves_the_first_its_lock(tmp_path):
    with sole_writer(tmp_path / "out"):
        check_unused(tmp_path / "out")
        for _ in range(2):
            with pytest.raises(InputError, match="another run"), sole_writer(tmp_path / "out"):
                pass
        (tmp_path / "out" / "a.txt").touch()
    with sole_writer(tmp_path / "out"):
        pass
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["a.txt"]


def test_a_run_that_writes_nothing_leaves_only_the_folders_that_were_there(tmp_path):
    with sole_writer(tmp_path / "runs" / "first"):
        assert (tmp_path / "runs" / "first").is_dir()
    assert not list(tmp_path.iterdir())


def test_a_kill_leaves_nothing_that_blocks_the_next_try(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
    assert len(list(tmp_path.iterdir())) == 2
    check_unused(tmp_path)
    with sole_writer(tmp_path), replacing(tmp_path / "a.txt") as partial:
        partial.write_text("whole")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a.txt": "whole"}


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    full = pytest.raises(SimhitchError, match=r"^cannot write \S+/a.txt: No space left on device$")
    with full as raised, replacing(tmp_path / "a.txt") as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "a library's long account")
    assert isinstance(raised.value, OSError) and raised.value.errno == errno.ENOSPC
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a.txt": "old"}
