import shutil

import pytest

from simhitch.sources.anylogic.server import Server
from simhitch.sources.anylogic.session import Settings
from tests.sources.anylogic.double import FRUGAL, build_export


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    if not (shutil.which("java") and shutil.which("javac")):
        pytest.skip("needs a JDK, version 17 or newer")
    pytest.importorskip("alpyne")
    return build_export(tmp_path_factory.mktemp("anylogic") / "export")


@pytest.fixture(scope="session")
def url(export):
    """A real server, which tests attach to one after another."""
    with Server(export, Settings(java_options=FRUGAL)) as server:
        yield server.await_url(300)
