"""The client, against our own server."""

import dataclasses
import socket
import time

import numpy as np
import pytest

import simhitch
from simhitch.contract import LOST, RUNNING
from simhitch.controllers.resolve import make_controller
from simhitch.sources.rpc.stream import Endpoint
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.rollout import Plan, play
from simhitch.targets.rpc import Server
from tests.modelling.test_events import Parcels
from tests.served import Depot, Gate, depot_actions, serving

both_ways = pytest.mark.parametrize("frames", [True, False], ids=["frames", "plain"])


def port_of(server):
    return int(server.address.rpartition(":")[2])


def everything(source, **options):
    """The spec, and every outcome of seven episodes under random actions."""
    with simhitch.make(source, worlds=3, **options) as simulator:
        steps = play(simulator, make_controller("random", simulator), Plan(0, range(7)))
        outcomes = [
            ([each.outcome for each in step.transitions.values()], step.ended) for step in steps
        ]
    return simulator.spec, [list(map(dataclasses.asdict, part)) for o in outcomes for part in o]


@pytest.mark.parametrize(("source", "options"), [(Depot, {"horizon": 4}), (Parcels, {})])
def test_frames_arrive_as_they_left(source, options):
    with serving(source, options) as server:
        simhitch.assert_conforms(server.address)
        (spec, remote), (own_spec, local) = (
            everything(server.address),
            everything(source, **options),
        )
    assert spec == own_spec
    np.testing.assert_equal(remote, local)


def test_the_plain_protocol_keeps_masks_and_metrics():
    with serving(options={"horizon": 4}) as server:
        simhitch.assert_conforms(server.address, frames=False)
        with simhitch.make(server.address, frames=False) as simulator:
            rows = simulator.reset([0], [0]).rows["agent"]
            assert rows.allowed["door"].tolist() == [[True, True, False, False]]
            assert simulator.step(depot_actions()).metrics["steps"].tolist() == [1]
            assert simulator.spec.roles["agent"].action["trim"] == simhitch.Real()


@pytest.mark.parametrize("options", [{}, {"start_fields": ["stock"]}], ids=["frames", "plain"])
def test_seeds_starts_and_arrays_cross(options):
    weights = np.linspace(-5, 5, 6).reshape(2, 3)
    local = simhitch.make(Depot, worlds=2)
    with serving() as server, simhitch.make(server.address, worlds=2, **options) as remote:
        for simulator in local, remote:
            simulator.reset([0, 1], [3, 4], {"stock": [10, 20]})
        got, expected = (each.step(depot_actions(2, weights=weights)) for each in (remote, local))
    observation = got.rows["agent"].observation
    assert observation["stock"].tolist() == [10, 20]
    np.testing.assert_array_equal(observation["echo"][1], weights)
    np.testing.assert_array_equal(observation["noise"], expected.rows["agent"].observation["noise"])


@both_ways
def test_bad_actions_are_refused_by_name_and_not_sent(frames):
    with serving() as server, simhitch.make(server.address, frames=frames) as simulator:
        simulator.reset([0], [0])
        for change, complaint in [
            ({"wieghts": 0}, "did you mean 'weights'"),
            ({"weights": np.zeros(5)}, r"'weights' has shape \(5,\)"),
            ({"order": 2.7}, "'order' is 2.7, where a whole number is due"),
            ({"trim": np.nan}, "'trim' is nan"),
        ]:
            with pytest.raises(simhitch.SimulatorError, match=complaint):
                simulator.step(depot_actions(**change))
        assert simulator.step(depot_actions()).metrics["steps"].tolist() == [1]


@both_ways
def test_an_error_comes_with_its_own_message(frames):
    with (
        serving(options={"faulty": True}) as server,
        simhitch.make(server.address, worlds=2, frames=frames) as simulator,
    ):
        simulator.reset([0, 1], [5, 6])
        actions = depot_actions(2)
        actions["agent"].values["door"] = [0, 2]
        with pytest.raises(simhitch.SimulatorError, match=r"door is jammed.*world 1.*seed 6"):
            simulator.step(actions)
        assert simulator.reset([1], [6]).state == RUNNING


@both_ways
def test_a_hang_meets_the_deadline_and_a_reset_recovers(frames):
    gate = Gate()
    with (
        serving(options={"gate": gate}, isolated=True) as server,
        simhitch.make(server.address, deadline=2, frames=frames) as simulator,
    ):
        simulator.reset([0], [0])
        with pytest.raises(simhitch.SimulatorError, match="within the deadline of 2 s"):
            simulator.step(depot_actions(door=3))
        gate.opened.set()
        with pytest.raises(simhitch.SimulatorError, match="was lost; reset"):
            simulator.step(depot_actions())
        simulator.reset([0], [0])
        assert simulator.step(depot_actions(order=8)).rows["agent"].reward.tolist() == [8]


def test_time_between_calls_does_not_count():
    with serving() as server, simhitch.make(server.address, deadline=1.5) as simulator:
        simulator.reset([0], [0])
        time.sleep(1.6)
        assert simulator.step(depot_actions()).state == RUNNING


@both_ways
def test_a_server_that_dies_and_returns(frames):
    with serving() as server, simhitch.make(server.address, frames=frames) as simulator:
        simulator.reset([0], [0])
        server.close()
        with pytest.raises(simhitch.SimulatorError, match=r"connection to 127\.0\.0\.1:\d+ failed"):
            simulator.step(depot_actions())
        with serving(port=port_of(server)):
            assert simulator.reset([0], [0]).state == RUNNING


@both_ways
def test_another_simulator_at_the_same_address_is_noticed(frames):
    with serving() as server, simhitch.make(server.address, frames=frames) as simulator:
        server.close()
        with pytest.raises(simhitch.SimulatorError):
            simulator.reset([0], [0])
        with (
            serving("CartPole-v1", port=port_of(server)),
            pytest.raises(simhitch.SimulatorError, match=r"different simulator|specs are not"),
        ):
            simulator.reset([0], [0])


@both_ways
def test_under_workers_a_dropped_connection_loses_only_its_episodes(frames):
    with (
        serving() as server,
        simhitch.make(server.address, worlds=2, workers=1, frames=frames) as simulator,
    ):
        before = simulator.reset([0, 1], [1, 2]).rows["agent"].observation["stock"]
        server.close()
        with serving(port=port_of(server)):
            # A world with a connection of its own is brought back by its seed and actions.
            other = LOST if frames else RUNNING
            assert simulator.step(depot_actions(2)).state.tolist() == [LOST, other]
            after = simulator.reset([0, 1], [1, 2]).rows["agent"].observation["stock"]
            assert after.tolist() == before.tolist()
            assert simulator.step(depot_actions(2)).state.tolist() == [RUNNING, RUNNING]


def test_nobody_there_and_nobody_answering():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"dm_env_rpc://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(simhitch.SimulatorError, match="is the server running"):
            simhitch.make(address, deadline=1)
        ours.listen()
        with pytest.raises(simhitch.SimulatorError, match="within the deadline of 1 s"):
            simhitch.make(address, deadline=1)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda frame: {"worlds": frame.worlds + 1}, "must list the worlds that were addressed"),
        (lambda frame: {"state": frame.state + 7}, "'state' must hold 0, 1 or 2"),
        (lambda frame: {"time": frame.time[:1]}, r"'time' has shape \(1,\)"),
        (lambda frame: {"rows": {"agent": frame.rows["agent"].take([1, 0])}}, "must be sorted"),
    ],
)
def test_a_bad_frame_is_an_error(spoil, complaint):
    class Spoilt(Wrapper):
        def reset(self, *arguments):
            frame = super().reset(*arguments)
            return dataclasses.replace(frame, **spoil(frame))

    with (
        Server(lambda n: Spoilt(simhitch.make(Depot, worlds=n))) as server,
        simhitch.make(server.address, worlds=2) as simulator,
        pytest.raises(simhitch.SimulatorError, match=f"sent a bad frame: .*{complaint}"),
    ):
        simulator.reset([0, 1], [0, 0])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("dm_env_rpc://plant", 1, False, None), "must be written dm_env_rpc://host:port"),
        (("dm_env_rpc://plant:port", 1, False, None), "must be written"),
        (("dm_env_rpc://plant:99999", 1, False, None), "must be written"),
        (("dm_env_rpc://plant:1", 0, False, None), "deadline must be a positive number"),
        (("dm_env_rpc://plant:1", 1, False, "token"), "the token would go to plant unencrypted"),
        (("dm_env_rpc://plant:1", 1, "absent.pem", None), "there is no certificate file"),
    ],
)
def test_a_bad_address_is_refused_before_connecting(arguments, complaint):
    with pytest.raises(simhitch.InputError, match=complaint):
        Endpoint.of(*arguments)
