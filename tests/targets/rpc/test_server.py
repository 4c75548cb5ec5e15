import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import safetensors.numpy
from dm_env_rpc.v1 import dm_env_adaptor
from dm_env_rpc.v1.error import DmEnvRpcError
from google.protobuf.any_pb2 import Any

import simhitch
from simhitch.protocols.rpc import frames
from simhitch.stepping.boundary import Wrapper
from simhitch.targets.rpc import Server
from tests.modelling.test_events import Parcels
from tests.served import Depot, Gate, connected, depot_actions, place, serving

TOKEN = "0123456789abcdef"


def send(client, kind, value=b""):
    if isinstance(value, dict):
        value = safetensors.numpy.save({name: np.array(each) for name, each in value.items()})
    return client.send(Any(type_url=kind, value=value))


def works(address, **options):
    with simhitch.make(address, **options) as simulator:
        simulator.reset([0], [0])
        return simulator.step(depot_actions(order=3)).rows["agent"].reward.tolist() == [3]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two unrelated pairs of a certificate for 127.0.0.1 and its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    folder, pairs = tmp_path_factory.mktemp("tls"), []
    for name in "ab":
        pairs.append({"certificate": folder / f"{name}.pem", "key": folder / f"{name}.key"})
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        command += f" -out {name}.pem -keyout {name}.key"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return pairs


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(TOKEN, encoding="utf-8")
    return tmp_path / "token"


@pytest.mark.parametrize("given", [(), ("token_file",), ("certificate", "key")])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "plant.example"])
def test_beyond_loopback_wants_tls_and_a_token(monkeypatch, host, given):
    monkeypatch.delattr(grpc, "server")  # so that nothing can listen, even if the guard fails
    with pytest.raises(simhitch.InputError, match=r"is not loopback.*TLS and a token"):
        serving(host=host, **dict.fromkeys(given, "file"))


def test_tls_and_a_token(certificates, token_file, tmp_path):
    ours, other = certificates
    (tmp_path / "wrong").write_text(TOKEN[::-1], encoding="utf-8")
    with serving(**ours, token_file=token_file) as server:
        right = {"tls": ours["certificate"], "token_file": token_file}
        assert works(server.address, **right)
        assert works(server.address, **right, frames=False)
        for change, complaint in [
            ({"token_file": None}, "the token is missing or wrong; set token_file"),
            ({"token_file": tmp_path / "wrong"}, "the token is missing or wrong"),
            ({"tls": False, "deadline": 2}, "agree on TLS"),
            ({"tls": other["certificate"], "deadline": 2}, "agree on TLS"),
        ]:
            with pytest.raises(simhitch.SimulatorError, match=complaint):
                works(server.address, **right | change)


def test_files_as_windows_saves_them(certificates, token_file, tmp_path):
    saved = {}
    for option, path in {**certificates[0], "token_file": token_file}.items():
        saved[option] = tmp_path / f"saved {option}"
        text = path.read_text(encoding="utf-8") + "\n"
        saved[option].write_text(text, encoding="utf-8-sig", newline="\r\n")
    with serving(**saved) as server:
        assert works(server.address, tls=saved["certificate"], token_file=token_file)


def test_bad_settings_are_refused(certificates, token_file, tmp_path):
    ours, other = certificates
    (tmp_path / "short").write_text("secret", encoding="utf-8")
    (tmp_path / "wide").write_text(TOKEN, encoding="utf-16")
    for arguments, complaint in [
        ({"certificate": ours["certificate"]}, "needs both"),
        ({**ours, "key": other["key"]}, "must be the key of"),
        ({**ours, "key": ours["certificate"]}, "holds no private key"),
        ({"token_file": tmp_path / "absent"}, "there is no token file"),
        ({"token_file": tmp_path / "short"}, "16 to 1024 ASCII characters"),
        ({"token_file": tmp_path / "wide"}, "not UTF-8"),
        ({"port": 70_000}, "port must be a whole number"),
    ]:
        with pytest.raises(simhitch.InputError, match=complaint):
            serving(**arguments)


def test_a_port_in_use_is_one_line(cli):
    with serving() as server:
        result = cli("serve", "CartPole-v1", "--port", server.address.rpartition(":")[2])
    assert result.returncode == 2
    assert f"error: cannot listen on {place(server)}: the port is in use" in result.stderr


def test_limits_on_worlds_leave_room_for_others():
    with serving(max_worlds=3) as server, connected(server) as greedy:
        send(greedy, frames.OPEN, b'{"worlds": 2}')
        dm_env_adaptor.create_world(greedy, {})
        with pytest.raises(DmEnvRpcError, match="4 worlds are too many"):
            dm_env_adaptor.create_world(greedy, {})
        with pytest.raises(DmEnvRpcError, match="1,000,000,000,001 worlds are too many"):
            send(greedy, frames.OPEN, b'{"worlds": 1e12}')
        with pytest.raises(simhitch.InputError, match="allows 3 worlds at once, not 4"):
            simhitch.make(server.address, worlds=4)
        assert works(server.address, worlds=3)
        assert server.spec.batch == 3


def test_the_limit_on_connections():
    with serving(max_connections=1) as server, simhitch.make(server.address) as first:
        with pytest.raises(simhitch.SimulatorError, match="Concurrent RPC limit"):
            simhitch.make(server.address)
        assert len(first.reset([0], [0]).rows["agent"]) == 1


def test_bad_clients_do_not_disturb_a_good_one():
    with serving(max_message_mb=1) as server, simhitch.make(server.address) as good:
        good.reset([0], [0])
        with connected(server) as big, pytest.raises(grpc.RpcError) as raised:
            send(big, frames.STEP, bytes(2**20 + 1))
        assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        with grpc.insecure_channel(place(server), [("grpc.enable_http_proxy", 0)]) as channel:
            raw = channel.stream_stream("/dm_env_rpc.v1.Environment/Process")
            replies = list(raw(iter([b"", b"\xff" * 20])))
            assert [b"not a dm_env_rpc request" in reply for reply in replies] == [True, True]
        assert good.step(depot_actions()).metrics["steps"].tolist() == [1]


def test_a_hung_call_does_not_stop_other_clients():
    gate = Gate()
    with (
        serving(options={"gate": gate}) as server,
        simhitch.make(server.address) as stuck,
        ThreadPoolExecutor() as threads,
    ):
        stuck.reset([0], [0])
        waiting = threads.submit(stuck.step, depot_actions(door=3))
        assert gate.reached.wait(60)
        assert works(server.address)
        assert not waiting.done()
        gate.opened.set()
        waiting.result()


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_clients_do_not_share_the_global_generator():
    class Careless(Depot):
        def advance(self, rng):
            time.sleep(0.001)
            self.noise = np.random.random()

    def noises(source):
        with simhitch.make(source) as simulator:
            simulator.reset([0], [5])
            steps = [simulator.step(depot_actions()) for _ in range(20)]
        return [frame.rows["agent"].observation["noise"][0] for frame in steps]

    expected = noises(Careless)
    with serving(Careless) as server, ThreadPoolExecutor() as threads:
        assert list(threads.map(noises, [server.address] * 3)) == [expected] * 3


def test_a_client_that_vanishes_gives_back_its_simulators():
    closed = threading.Semaphore(0)

    class Counted(Wrapper):
        def close(self):
            closed.release()

    with Server(lambda n: Counted(simhitch.make(Depot, worlds=n))) as server:
        with connected(server) as client:
            send(client, frames.OPEN, b'{"worlds": 2}')
            env, name = dm_env_adaptor.create_and_join_world(client, {}, {})
            env.reset()
        assert all(closed.acquire(timeout=60) for _ in ("trial", "batch", "plain world"))
        with connected(server) as client, pytest.raises(DmEnvRpcError, match="there is no world"):
            dm_env_adaptor.join_world(client, name, {})


def step(world, agent, **rest):
    hours = {"agent/action/hours": np.ones(len(world))}
    return {"agent/world": world, "agent/agent": agent, **hours, **rest}


@pytest.mark.parametrize(
    ("kind", "value", "complaint"),
    [
        ("other/thing", b"", "not one that this server has"),
        (frames.OPEN, b"[" * 100_000, "not a JSON object"),
        (frames.OPEN, b'{"worlds": -1}', "worlds must be a whole number"),
        (frames.RESET, b"\xff" * 64, "not safetensors"),
        (frames.RESET, {"worlds": [0], "seed": [0]}, "did you mean .*seed"),
        (frames.RESET, {"worlds": [9], "seeds": [0]}, "from 0 to 2"),
        (frames.RESET, {"worlds": [0], "seeds": [0.5]}, "must hold signed integers"),
        (frames.STEP, step([0, 1], [0]), "must have shape"),
        (frames.STEP, step([1, 0], [0, 0]), "sorted by world"),
        (frames.STEP, step([0], [-1]), "one action for each"),
        (frames.STEP, step([2], [0]), "reset it first"),
        (frames.STEP, step([0], [0], stray=[1]), "means nothing here"),
        (frames.STEP, step([0], [0], **{"agent/action/hours": [np.nan]}), "is nan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_and_the_episode_goes_on(kind, value, complaint):
    with serving(Parcels) as server, connected(server) as client:
        send(client, frames.OPEN, b'{"worlds": 3}')
        send(client, frames.RESET, {"worlds": [0, 1], "seeds": [0, 0]})
        with pytest.raises(DmEnvRpcError, match=complaint):
            send(client, kind, value)
        frame = safetensors.numpy.load(send(client, frames.STEP, step([1], [0])).value)
        assert (frame["worlds"].tolist(), frame["time"].tolist()) == ([1], [1])
        frame = safetensors.numpy.load(send(client, frames.STEP, step([0, 1], [0, 1])).value)
        assert frame["time"].tolist() == [1, 2]
