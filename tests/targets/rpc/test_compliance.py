"""dm_env_rpc's own compliance suite, against the real command."""

import subprocess
import sys
from pathlib import Path

import pytest
from dm_env_rpc.v1 import compliance, connection, dm_env_adaptor, dm_env_rpc_pb2, tensor_utils

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def place():
    command = [sys.executable, "-m", "simhitch", "serve", "tests.served:Depot", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().partition("dm_env_rpc://")[2]
        finally:
            process.terminate()
    assert process.returncode == 0 or sys.platform == "win32"


class Connected:
    connection = world_name = None

    @pytest.fixture(autouse=True)
    def _connect(self, place):
        with connection.create_secure_channel_and_connect(place, timeout=60) as self.connection:
            self.world_name = dm_env_adaptor.create_world(self.connection, {"seed": 1})
            yield

    def join(self):
        request = dm_env_rpc_pb2.JoinWorldRequest(world_name=self.world_name)
        return self.connection.send(request).specs


def invalid_settings(self):
    given = {"seed": -1, "sede": 1, "start.stock": "full", "echo": [1.0], "noise": float("nan")}
    return {name: tensor_utils.pack_tensor(value) for name, value in given.items()}


class TestCreateDestroyWorld(Connected, compliance.CreateDestroyWorld):
    required_world_settings = property(lambda self: {})
    invalid_world_settings = property(invalid_settings)
    has_multiple_world_support = True


class TestJoinLeaveWorld(Connected, compliance.JoinLeaveWorld):
    invalid_join_settings = property(invalid_settings)


class TestReset(Connected, compliance.Reset):
    join_world = Connected.join


class TestResetWorld(Connected, compliance.ResetWorld):
    pass


class TestStep(Connected, compliance.Step):
    specs = None

    def setUp(self):
        super().setUp()
        self.specs = self.join()
