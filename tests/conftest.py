import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of other people's files, which cannot be kept in this repository."""
    folder = os.environ.get("SIMHITCH_REFERENCE")
    if not folder:
        pytest.skip("needs files that may not be copied; set SIMHITCH_REFERENCE to their folder")
    return Path(folder)


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in the test's own folder."""

    def run(*arguments, timeout=600):
        command = [sys.executable, "-m", "simhitch", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout
        )

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("ray") and [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("starts Ray; run it under .ci/loopback")
