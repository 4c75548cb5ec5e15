import dm_env
import numpy as np
import pytest
from dm_env_rpc.v1 import dm_env_adaptor, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as protocol
from dm_env_rpc.v1.error import DmEnvRpcError

import simhitch
from tests.modelling.test_events import Parcels
from tests.served import Depot, connected, depot_actions, serving


@pytest.fixture(scope="module")
def server():
    with serving(options={"horizon": 3, "faulty": True}) as server:
        yield server


@pytest.fixture
def client(server):
    with connected(server) as client:
        yield client


def join(client, **settings):
    return dm_env_adaptor.create_and_join_world(client, settings, {})


def test_the_librarys_client_sees_what_a_local_caller_does(client):
    env, _ = join(client, seed=7)
    local = simhitch.make(Depot)
    weights = np.arange(6.0).reshape(2, 3)
    first, expected = env.reset(), local.reset([0], [7]).rows["agent"].observation
    assert first.first()
    assert first.observation["stock"] == expected["stock"][0]
    np.testing.assert_array_equal(first.observation["picture"], expected["picture"][0])
    assert first.observation["trucks_count"] == 1
    assert first.observation["allowed"]["door"].tolist() == [True, True, False, False]

    step = env.step({"weights": weights, "order": 12})
    expected = local.step(depot_actions(weights=weights)).rows["agent"].observation
    assert (step.reward, step.observation["noise"]) == (12, expected["noise"][0])
    np.testing.assert_array_equal(step.observation["echo"], weights)
    assert step.observation["metrics"]["steps"] == 1
    assert isinstance(env.action_spec()["door"], dm_env.specs.DiscreteArray)
    assert env.step({}).reward == 12  # an action that is left out is held


def test_a_time_limit_keeps_its_discount_and_an_ending_does_not(client):
    env, _ = join(client)
    env.reset()
    steps = [env.step({"order": 1}) for _ in range(4)]
    assert [step.last() for step in steps] == [False, False, True, False]
    assert (steps[2].discount, steps[3].first()) == (1, True)
    last = env.step({"order": 4999})
    assert (last.last(), last.discount) == (True, 0)


def test_a_seed_fixes_every_later_episode(server):
    def stocks(seed):
        with connected(server) as client:
            env, _ = join(client, seed=seed)
            return [env.reset().observation["stock"] for _ in range(3)]

    assert stocks(3) == stocks(3)
    assert len({*stocks(3), *stocks(4)}) == 6


def test_a_worlds_start_lasts_and_a_resets_does_not(client):
    env, _ = join(client, start={"stock": 20})
    assert env.reset().observation["stock"] == 20
    client.send(protocol.ResetRequest(settings={"stock": tensor_utils.pack_tensor(30.0)}))
    assert env.step({}).observation["stock"] == 30
    assert env.reset().observation["stock"] == 20


def test_a_refused_action_leaves_the_episode_and_a_fault_ends_it(client):
    env, _ = join(client)
    env.reset()
    with pytest.raises(DmEnvRpcError, match=r"trim.* is nan"):
        env.step({"trim": np.nan, "order": 77})
    step = env.step({})
    assert (step.observation["metrics"]["steps"], step.reward) == (1, 2500)
    with pytest.raises(DmEnvRpcError, match="the door is jammed"):
        env.step({"door": 2})
    assert env.step({}).observation["metrics"]["steps"] == 0


def test_one_number_cannot_claim_a_huge_shape(client):
    tensor = tensor_utils.pack_tensor(1.0)
    tensor.shape[:] = [2**30, 2**30]
    with pytest.raises(DmEnvRpcError, match="has shape"):
        join(client, echo=tensor)


def test_another_connection_can_join_and_interrupt(server, client):
    name = dm_env_adaptor.create_world(client, {})
    with connected(server) as other:
        env = dm_env_adaptor.join_world(other, name, {})
        env.reset()
        with pytest.raises(DmEnvRpcError, match="one player"):
            client.send(protocol.JoinWorldRequest(world_name=name))
        with pytest.raises(DmEnvRpcError, match="while it is joined"):
            client.send(protocol.DestroyWorldRequest(world_name=name))
        client.send(protocol.ResetWorldRequest(world_name=name))
        step = env.step({"order": 5})
        assert (step.last(), step.reward, step.discount) == (True, 0, 1)
        assert env.step({}).first()


def test_many_agents_are_refused_with_what_would_work():
    with (
        serving(Parcels) as server,
        connected(server) as client,
        pytest.raises(DmEnvRpcError, match=r"several agents.*frames extension"),
    ):
        join(client)
