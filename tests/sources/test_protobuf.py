import gymnasium
import numpy as np
import pytest
from google.protobuf import descriptor_pb2

import simhitch
from simhitch.contract import Actions
from tests.protos import PLANT_FILE, Plant, message

CARTPOLE = (
    "ray.rllib.examples.envs.classes.cartpole_with_protobuf_observation_space"
    ":CartPoleWithProtobufObservationSpace"
)
Gate = message("Gate", "uint32 queue", "repeated bool action_mask")


class Draining(gymnasium.Env):
    """Its queue runs down to zero, which shortens the message to nothing."""

    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.queue = int(self.np_random.integers(2, 5))
        return self.observe(), {}

    def step(self, action):
        self.queue -= 1
        return self.observe(), 1.0, self.queue == 0, False, {}

    def observe(self):
        return Plant(queue=self.queue, readings=[1.0] * self.queue).SerializeToString()


class OldGate:
    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(0, 255, (12,), np.uint8)

    def reset(self):
        data = Gate(queue=2, action_mask=[True, True, False]).SerializeToString()
        return np.frombuffer(data.ljust(12, b"\0"), np.uint8)

    def step(self, action):
        return self.reset(), 0.0, True, {}


pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")


def act(simulator):
    return simulator.step({"agent": Actions([0], [0], {"action": [0]})}).rows["agent"]


def test_bytes_from_a_descriptor_set(tmp_path):
    path = tmp_path / "plant.binpb"
    path.write_bytes(descriptor_pb2.FileDescriptorSet(file=[PLANT_FILE]).SerializeToString())
    options = {"protobuf": "Plant", "descriptors": path, "lengths": {"readings": 4}}
    simhitch.assert_conforms(Draining, **options)
    with pytest.warns(simhitch.MendWarning, match="left out.*: label, parent, tags"):
        simulator = simhitch.make(Draining, **options)
    assert simulator.spec.roles["agent"].observation["mode"].names == ("IDLE", "RUN", "FAULT")
    rows = simulator.reset([0], [0]).rows["agent"]
    assert rows.observation["readings"].sum() == rows.observation["queue"][0] > 0
    while not rows.status[0]:
        rows = act(simulator)
    assert not any(column.any() for column in rows.observation.values())


def test_an_old_gym_environment_with_padding_and_a_mask():
    simulator = simhitch.make(OldGate, protobuf=Gate)
    rows = simulator.reset([0], [0]).rows["agent"]
    assert rows.observation["queue"].tolist() == [2]
    assert rows.allowed["action"].tolist() == [[True, True, False]]
    assert act(simulator).status.tolist() == [1]


def test_a_mismatch_names_the_field_and_the_seed():
    with pytest.raises(simhitch.SimulatorError, match=r"OldGate: 'a' is declared as.*seed 7"):
        simhitch.make(OldGate, protobuf=message("Pair", "double a")).reset([0], [7])


def test_rllibs_cartpole_is_plain_cartpole_once_decoded():
    decoded = simhitch.make(CARTPOLE, protobuf="CartPoleObservation", horizon=500)
    plain = simhitch.make("CartPole-v1")
    names = ["x_pos", "x_veloc", "angle_pos", "angle_veloc"]
    assert list(decoded.spec.roles["agent"].observation) == names
    for simulator in decoded, plain:
        simulator.reset([0], [3])
    for _ in range(5):
        got = np.hstack(list(act(decoded).observation.values()))
        np.testing.assert_array_equal(got, act(plain).observation["observation"][0])
