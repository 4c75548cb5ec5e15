import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from simhitch.contract import InputError

pytest.importorskip("ray")

from simhitch.execution.cluster import Cluster

LOOPBACK = Path(__file__).parents[3] / ".ci" / "loopback"

WATCH_A_LOCAL_CLUSTER = """
import json, pathlib, time, psutil, ray
from simhitch.execution.cluster import Cluster

with Cluster("local") as cluster:
    squares = list(cluster.map(lambda x: x * x, range(40)))
    time.sleep(3)  # Ray's own services ask a cloud for its metadata soon after they start
    listening = [each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN"]
    started = psutil.Process().children(recursive=True)
names, counts, *_ = map(str.split, pathlib.Path("/proc/net/snmp").read_text().splitlines())
print(json.dumps({
    "squares": squares,
    "listening": listening,
    "tried to leave": int(counts[names.index("OutNoRoutes")]),
    "left": [p.name() for p in psutil.wait_procs(started, 60)[1] if p.status() != "zombie"],
}))
"""


@pytest.mark.ray
def test_a_local_cluster_listens_on_loopback_calls_nothing_and_leaves_nothing(tmp_path):
    # In a network of its own, where the kernel counts each attempt to reach another host.
    command = [LOOPBACK, sys.executable, "-c", WATCH_A_LOCAL_CLUSTER]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["squares"] == [x * x for x in range(40)]
    assert {each.removeprefix("::ffff:") for each in seen["listening"]} == {"127.0.0.1"}
    assert seen["tried to leave"] == 0
    assert seen["left"] == []


@pytest.mark.ray
def test_an_unreachable_cluster_is_one_line(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = cli("compare", "CartPole-v1", "random", "--ray", address)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert f"cannot join the Ray cluster at {address}: Connection refused" in line


@pytest.mark.ray
def test_a_port_that_is_not_ray_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = Cluster(f"127.0.0.1:{silent.getsockname()[1]}", deadline=2)
        with pytest.raises(InputError, match="did not answer as Ray does within 2 s"), cluster:
            pass


@pytest.mark.parametrize("address", ["", "head", "head:port", "head:99999", "http://head:8265"])
def test_a_malformed_address_is_explained(address):
    with pytest.raises(InputError, match="a Ray address is HOST:PORT"), Cluster(address):
        pass
