"""The default rules, and files that must be refused."""

from pathlib import Path

import pytest
import yaml

import simhitch
from simhitch import InputError, MendWarning
from simhitch.sims.routing.inputs.network import read_network
from simhitch.sims.routing.simulator import ABILENE

FILES = {
    "network": ABILENE,
    "service": ABILENE.with_name("abc.yaml"),
    "traffic": ABILENE.with_name("mmpp-12-8.yaml"),
}
LINE = Path(__file__).parent / "data" / "inputs" / "networks" / "line3.graphml"
STEADY = {
    "inter_arrival_mean": 10,
    "deterministic": True,
    "flow_dr_mean": 1,
    "flow_dr_stdev": 0,
    "flow_size_shape": 0.001,
    "ttl_choices": [100],
}


@pytest.mark.parametrize("agents", ["flow", "node", "team"])
def test_it_keeps_the_contract(agents):
    simhitch.assert_conforms("routing", agents=agents, episode_length=200)


def test_traffic_does_not_depend_on_the_controller():
    result = simhitch.compare("routing", "random", "gcasp", episodes=4, episode_length=500)
    one, other = (each.episode_metrics["generated"].tolist() for each in result.controllers)
    assert one == other and len(set(one)) > 1


def test_who_the_agents_are_changes_no_return():
    returns = [
        simhitch.compare("routing", "gcasp", episodes=2, episode_length=500, agents=agents)["gcasp"]
        for agents in ("flow", "node", "team")
    ]
    assert [each.mean for each in returns] == pytest.approx([returns[0].mean] * 3)


@pytest.mark.parametrize(
    ("option", "old", "new", "complaint"),
    [
        ("network", "</graph>", "", "not well-formed XML.*line"),
        ("network", 'target="1"', 'target="99"', "edge from .* to 99: there is no node 99"),
        ("network", "Egress", "Normal", "no node has the NodeType Egress"),
        ("service", "sfc_list", "sfc_lst", "sfc_list is missing"),
        ("traffic", "flow_dr_mean", "flow_dr_maen", "did you mean 'flow_dr_mean'"),
        ("traffic", "flow_dr_mean:", "flow_dr_mean: !!python/name:os.system", "not plain YAML"),
    ],
)
def test_a_malformed_file_is_named_with_the_cause(tmp_path, option, old, new, complaint):
    file = tmp_path / FILES[option].name
    file.write_text(FILES[option].read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=f"{file.name}.*{complaint}"):
        simhitch.make("routing", **{option: file})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"network": LINE, "link_capacity": 0}, "egress .* cannot be reached"),
        ({"traffic": STEADY | {"inter_arrival_mean": 1e-9}}, "the limit is 100,000,000"),
        ({"ingress": "Chicgo"}, "did you mean 'Chicago'"),
    ],
)
def test_what_could_never_run_is_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.make("routing", **options)


def test_a_schedule_from_a_spreadsheet_is_the_clean_one(tmp_path):
    def generated(schedule):
        (tmp_path / "rates.csv").write_text(schedule, "utf-8-sig")
        (tmp_path / "t.yaml").write_text(yaml.dump(STEADY | {"trace_path": "rates.csv"}))
        options = {"traffic": tmp_path / "t.yaml", "episode_length": 200}
        return simhitch.compare("routing", "random", episodes=1, **options)["random"].metrics

    clean = generated("time,inter_arrival_mean\n0,10\n100,2.5\n")
    assert generated("Rates\n\nTime;Inter_Arrival_Mean\n0;10\n100;2,5\n") == clean
    assert clean["generated"] > 90
    with pytest.raises(InputError, match=r"rates.csv, row 3: inter_arrival_mean must be above 0"):
        generated("time,inter_arrival_mean\n0,10\n100,-1\n")


def test_a_link_without_coordinates_gets_3_ms_and_a_note(tmp_path):
    file = tmp_path / "network.graphml"
    file.write_text(ABILENE.read_text("utf-8").replace("Latitude", "Unused"), "utf-8")
    with pytest.warns(MendWarning, match=r"edge from \d+ to \d+ .* is 3 ms \(14 in all\)"):
        assert {link.delay for link in read_network(file).links} == {3}
