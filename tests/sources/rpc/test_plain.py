"""The client, against servers that know nothing of simhitch."""

import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
from dm_env_rpc.v1 import dm_env_rpc_pb2 as protocol
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, tensor_spec_utils, tensor_utils
from google.protobuf.duration_pb2 import Duration

import simhitch
from simhitch import Choice, Integer, Real
from simhitch.contract import TERMINATED, TRUNCATED, Actions

NODE = Path(__file__).parents[3] / "examples" / "node"
pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


def tensor(name, dtype, shape=(), *bounds):
    spec = protocol.TensorSpec(name=name, dtype=dtype, shape=shape)
    if bounds:
        tensor_spec_utils.set_bounds(spec, *bounds)
    return spec


SPECS = protocol.ActionObservationSpecs(
    actions={
        9: tensor("paddle", protocol.INT8, (), -1, 1),
        10: tensor("force", protocol.FLOAT, (2,), -0.1, 0.1),
        11: tensor("count", protocol.INT32, (), 1, 100),
        12: tensor("remark", protocol.STRING),
    },
    observations={
        5: tensor("score", protocol.FLOAT),
        1: tensor("ball.x", protocol.DOUBLE),
        2: tensor("board", protocol.UINT8, (2, 2)),
        3: tensor("log", protocol.FLOAT, (-1,)),
        4: tensor("clock", protocol.PROTO),
    },
)


class Foreign:
    """Takes its seed only in the request `seeded_by`. If `strict`, it refuses one elsewhere."""

    def __init__(self, seeded_by="reset", strict=False, aborts=False, spoil=lambda reply: None):
        self.seeded_by, self.strict, self.aborts, self.spoil = seeded_by, strict, aborts, spoil
        self.requests = []

    def Process(self, requests, context):
        generator, steps = random.Random(), 0
        for request in requests:
            kind, response = request.WhichOneof("payload"), protocol.EnvironmentResponse()
            content, reply = getattr(request, kind), getattr(response, kind)
            self.requests.append((kind, content))
            reply.SetInParent()
            seed = getattr(content, "settings", {}).get("seed")
            if kind == "extension" and self.aborts:
                context.abort(grpc.StatusCode.UNKNOWN, "unhandled")
            elif kind == "extension" or (seed and self.strict and kind != self.seeded_by):
                response.error.message = "not here"
            elif kind in ("join_world", "reset"):
                reply.specs.CopyFrom(SPECS)
                steps = 0
            elif kind == "step":
                values = {1: generator.random(), 4: Duration(seconds=steps), 5: np.float32(steps)}
                values[2] = np.full((2, 2), 7, np.uint8)
                for uid in content.requested_observations:
                    packed = tensor_utils.pack_tensor(values[uid], try_compress=True)
                    reply.observations[uid].CopyFrom(packed)
                reply.state = protocol.RUNNING if steps < 3 else protocol.TERMINATED
                self.spoil(reply)
                steps += 1
            if seed and kind == self.seeded_by:
                generator.seed(int(tensor_utils.unpack_tensor(seed)))
            yield response


@contextmanager
def running(foreign):
    server = grpc.server(ThreadPoolExecutor(8))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(foreign, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"dm_env_rpc://127.0.0.1:{port}"
    server.stop(None).wait()


def act(simulator):
    values = {"paddle": [-1], "force": [[0.05, 9]], "count": [3]}
    return simulator.step({"agent": Actions([0], [0], values)}).rows["agent"]


@pytest.mark.parametrize(("discount", "ending"), [(0.0, TERMINATED), (1.0, TRUNCATED)])
def test_the_discount_tells_the_ending_and_a_first_step_has_no_reward(
    discount, ending, monkeypatch
):
    specs = protocol.ActionObservationSpecs()
    specs.CopyFrom(SPECS)
    specs.observations[1].name = "discount"
    monkeypatch.setitem(globals(), "SPECS", specs)

    def spoil(reply):
        reply.observations[1].CopyFrom(tensor_utils.pack_tensor(discount))
        reply.observations[5].CopyFrom(tensor_utils.pack_tensor(np.float32(9)))

    options = {"reward": "score", "observed": "board", "seeding": "none"}
    with running(Foreign(spoil=spoil)) as address, simhitch.make(address, **options) as simulator:
        rows = [simulator.reset([0], [0]).rows["agent"], *(act(simulator) for _ in range(3))]
    assert [each.reward[0] for each in rows] == [0, 9, 9, 9]
    assert [each.status[0] for each in rows] == [0, 0, 0, ending]


def test_specs_become_fields_and_actions_fit_them():
    foreign = Foreign()
    options = {"settings": {"level": {"name": "maze"}}, "join_settings": {"width": 2}}
    with running(foreign) as address:
        with pytest.warns(simhitch.MendWarning, match="left out.*: log, clock, remark"):
            simulator = simhitch.make(address, reward="score", **options)
        with simulator:
            first = simulator.reset([0], [0]).rows["agent"]
            rows = [act(simulator) for _ in range(3)]
    role = simulator.spec.roles["agent"]
    assert role.observation == {"ball.x": Real(), "board": Integer(0, 255, shape=(2, 2))}
    assert (role.action["paddle"], role.action["count"]) == (Choice(3, first=-1), Integer(1, 100))
    assert first.observation["board"].tolist() == [[[7, 7], [7, 7]]]
    assert [each.reward[0] for each in rows] == [1, 2, 3]
    assert rows[-1].status[0] == TERMINATED

    last = dict(foreign.requests)
    assert last["create_world"].settings["level.name"].strings.array == ["maze"]
    assert last["join_world"].settings["width"].int64s.array == [2]
    assert last["step"].actions[9].int8s.array == b"\xff"
    assert last["step"].actions[10].floats.array == np.float32([0.05, 0.1]).tolist()
    assert [kind for kind, _ in foreign.requests[-2:]] == ["leave_world", "destroy_world"]


@pytest.mark.parametrize(
    "manner",
    [
        {},
        {"aborts": True},
        {"seeded_by": "create_world"},
        {"seeded_by": "create_world", "strict": True},
    ],
)
def test_it_finds_where_a_server_takes_its_seed(manner):
    with running(Foreign(**manner)) as address:
        simhitch.assert_conforms(address)


@pytest.mark.parametrize("strict", [False, True])
def test_a_server_without_seeds_runs_with_a_note(strict):
    with running(Foreign(None, strict)) as address:
        with pytest.warns(simhitch.MendWarning, match="does not make its episodes repeat"):
            simulator = simhitch.make(address, horizon=1)
        with simulator:
            assert not simulator.spec.has_reward
            simulator.reset([0], [0])
            assert act(simulator).status[0] == TRUNCATED


def test_a_message_in_a_tensor_is_decoded():
    with (
        running(Foreign()) as address,
        simhitch.make(address, observed="clock", protobuf=Duration) as simulator,
    ):
        simulator.reset([0], [0])
        assert act(simulator).observation == {"clock.seconds": [1], "clock.nanos": [0]}


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda reply: reply.observations.pop(1), "'ball.x' was requested, but"),
        (lambda reply: reply.observations[2].shape.append(2**30), "'board' has shape"),
        (lambda reply: reply.observations[1].doubles.array.append(1), "'ball.x' has 2 numbers"),
        (lambda reply: reply.ClearField("state"), "has the state 0"),
    ],
)
def test_a_bad_reply_is_named(spoil, complaint):
    with (
        running(Foreign(spoil=spoil)) as address,
        pytest.raises(simhitch.SimulatorError, match=complaint),
        simhitch.make(address) as simulator,
    ):
        simulator.reset([0], [0])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"reward": "scor"}, "did you mean 'score'"),
        ({"observed": ["bord"]}, "did you mean 'board'"),
        ({"seeding": "join"}, "unknown seeding 'join'"),
        ({"settings": "fast"}, "settings must be a dict"),
        ({"settings": {"level": None}}, "'level' must be numbers or text"),
        ({"dedline": 1}, "did you mean 'deadline'"),
    ],
)
def test_bad_options_are_refused(options, complaint):
    with running(Foreign()) as address, pytest.raises(simhitch.InputError, match=complaint):
        simhitch.make(address, **options)


@pytest.fixture(scope="module")
def greenhouse():
    if not (shutil.which("node") and (NODE / "node_modules").is_dir()):
        pytest.skip("needs Node, and `npm install` in examples/node")
    command = ["node", "greenhouse.js", "0"]
    with subprocess.Popen(command, cwd=NODE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_the_node_example_conforms_and_takes_a_start(greenhouse):
    simhitch.assert_conforms(greenhouse)
    with simhitch.make(greenhouse, start_fields=["inside"]) as simulator:
        rows = simulator.reset([0], [0], {"inside": [31.5]}).rows["agent"]
    assert rows.observation["inside"].tolist() == [31.5]
