"""Under rules="coord-sim", the simulator does what the original did."""

import csv
import json

import numpy as np
import pytest

import simhitch
from simhitch.sims.routing.inputs.network import read_network
from simhitch.sims.routing.kernel.routes import find_routes
from simhitch.sims.routing.simulator import ABILENE

ZOO = ["Interoute", "Ntt", "Padi", "BtLatinAmerica", "Columbus"]


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scenario(data, files, number):
    (path,) = (data / "traces").glob(f"{number}-*.json")
    facts = json.loads(path.read_bytes())
    options = files(facts["network"], facts["simulator"], facts["service"])
    return path, facts, options | {"rules": "coord-sim", "episode_length": facts["episode_length"]}


def assert_final_counts(metrics, final):
    for name in ("generated", "succeeded", "dropped"):
        assert metrics[name] == final[name]
    for reason, count in final["drops"].items():
        assert metrics[f"dropped_{reason.lower()}"] == count
    assert metrics["mean_delay"] == pytest.approx(final["mean_delay"], abs=1e-9)
    assert metrics["success_ratio"] == pytest.approx(final["succeeded"] / final["generated"])


@pytest.mark.parametrize("number", range(1, 7))
def test_a_trace_matches_in_every_observation_and_reward(data, files, number):
    path, facts, options = scenario(data, files, number)
    env = simhitch.to_gymnasium("routing", agents="team", **options)
    assert env.action_space.n == facts["actions"]
    observation, _ = env.reset(seed=number)
    for step, row in enumerate(rows_of(path.with_suffix(".csv")), 1):
        expected = np.array(row["observation"].split(), float)
        assert observation == pytest.approx(expected, abs=1e-6, rel=1e-6), row
        assert observation in env.observation_space
        observation, reward, terminated, truncated, info = env.step(int(row["action"]))
        assert reward == pytest.approx(float(row["reward"]), abs=1e-9), row
        assert (terminated, truncated) == (False, step == facts["decisions"])
    assert observation == pytest.approx(facts["final_observation"], abs=1e-6, rel=1e-6)
    assert_final_counts(info, facts["final"])


def test_the_times_flows_and_nodes_of_a_trace_match(data, files, script):
    path, facts, options = scenario(data, files, 5)
    trace = rows_of(path.with_suffix(".csv"))
    *frames, last = script([int(row["action"]) for row in trace], **options)
    names = simhitch.make("routing", agents="node", **options).spec.agents["node"]
    for frame, row in zip(frames, trace, strict=True):
        flow = frame.deciding()["flow"]
        assert frame.time[0] == pytest.approx(float(row["time"]), abs=1e-9)
        assert (flow.agent[0] + 1, names[flow.hints["node"][0]]) == (int(row["flow"]), row["node"])
    assert last.time[0] == pytest.approx(facts["end_time"], abs=1e-9)


@pytest.mark.parametrize("number", [1, 2, 3, 7])
def test_shortest_path_gives_the_final_counts_of_its_traces(data, files, results, number):
    _, facts, options = scenario(data, files, number)
    found = results("shortest-path", episodes=1, **options)
    assert_final_counts({name: each[0] for name, each in found.items()}, facts["final"])


@pytest.mark.parametrize(
    ("network", "simulator", "policy"),
    [
        ("abilene-in1-rand-cap0-2", "mean-10-poisson", "gcasp"),
        ("abilene-in2-rand-cap0-2", "mmpp-12-8", "gcasp"),
        ("abilene-in2-rand-cap0-2", "mmpp-12-8", "sp"),
        ("abilene-in2-rand-cap0-2", "poisson-real-world-trace", "sp"),
        ("interroute-in2-eg1-rand-cap0-2", "mmpp-12-8", "gcasp"),
    ],
)
def test_a_baseline_matches_the_original_within_noise(
    data, files, results, network, simulator, policy
):
    theirs = [
        int(run["succeeded"]) / int(run["generated"])
        for run in rows_of(data / "traces/stochastic.csv")
        if (run["network"], run["simulator"], run["policy"])
        == (f"{network}.graphml", simulator, policy)
    ]
    options = files(f"inputs/realvnf/{network}.graphml", f"inputs/simulator/{simulator}.yaml")
    name = {"sp": "shortest-path"}.get(policy, policy)
    ours = results(name, rules="coord-sim", agents="team", **options)["success_ratio"]
    error = np.sqrt(np.var(theirs, ddof=1) / len(theirs) + np.var(ours, ddof=1) / len(ours))
    assert abs(np.mean(ours) - np.mean(theirs)) < 3 * error


@pytest.mark.parametrize(
    ("table", "network", "diameter"),
    [
        ("line3", "inputs/networks/line3.graphml", 5),
        ("oddities", "inputs/networks/oddities.graphml", None),
        ("abilene-rand-cap0-2", "abilene-in2", 16),
        (
            "interroute-in2-eg1-rand-cap0-2",
            "inputs/realvnf/interroute-in2-eg1-rand-cap0-2.graphml",
            20,
        ),
    ],
)
def test_neighbours_delays_and_routes_match(data, files, table, network, diameter):
    network = read_network(files(network, "").get("network", ABILENE))
    routes, names = find_routes(network), [node.name for node in network.nodes]
    for port, row in zip(routes.ports, rows_of(data / f"traces/derived/{table}.csv"), strict=True):
        node, hops = port["node"], routes.hops[port["first_hop"] : port["last_hop"] + 1]
        route = [node, *routes.ports["neighbour"][hops]]
        assert [names[each] for each in route] == row["route"].split()
        assert names[port["neighbour"]] == row["neighbour"]
        found = (network.nodes[node].capacity, *port[["capacity", "delay", "distance"]].item())
        assert found == tuple(
            float(row[name]) for name in ("node_cap", "link_cap", "link_delay", "route_delay")
        )
        assert routes.distance_to_exit[node, 0] == float(row["delay_to_egress"])
        is_onward = row["route_to_egress"].split()[1:2] == [row["neighbour"]]
        assert (routes.action_to_exit[node, 0] == int(row["action"])) == is_onward
    assert diameter in (routes.diameter, None)


def test_the_built_in_scenario_is_the_originals(reference, results):
    inputs = reference / "routing/inputs"
    theirs = results(
        "gcasp",
        episodes=2,
        episode_length=600,
        network=inputs / "realvnf/abilene-in2-rand-cap0-2.graphml",
        service=inputs / "services/abc-start_delay0.yaml",
        traffic=inputs / "simulator/mmpp-12-8.yaml",
    )
    np.testing.assert_equal(results("gcasp", episodes=2, episode_length=600), theirs)


@pytest.mark.parametrize("name", ZOO)
def test_a_plain_zoo_file_loads_runs_and_is_drawn(reference, results, name):
    folder = reference / "routing/inputs/zoo"
    facts = json.loads((folder / "facts.json").read_bytes())[f"{name}.graphml"]
    path, capacities = folder / f"{name}.graphml", {"node_capacity": 3, "link_capacity": 5}
    network = read_network(path, **capacities, ingress=0, egress=0)
    assert (len(network.nodes), len(network.links)) == (facts["nodes"], facts["distinct_links"])
    ingress, egress = (network.nodes[end].name for end in network.links[-1].ends)
    options = capacities | {"network": path, "ingress": ingress, "egress": egress}
    for controller in ("gcasp", "shortest-path"):
        assert results(controller, episodes=1, episode_length=200, **options)["succeeded"] > 0
    simulator = simhitch.make("routing", **options)
    simulator.reset([0], [0])
    assert simulator.render(0).std() > 0
