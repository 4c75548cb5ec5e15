import json

import numpy as np
import pytest

import simhitch
from simhitch import InputError
from simhitch.contract import Real, Role, Spec
from simhitch.stepping.worlds import JointStep, MultiAgentWorld, TimeStep
from tests.control_plants import Cooler, Crossed, Runaway, Tank

pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")


@pytest.fixture(scope="module")
def cooler(tmp_path_factory):
    out = tmp_path_factory.mktemp("cooler")
    return simhitch.tune(Cooler, "pid", steps=25_000, episodes=30, out=out), out


def test_a_reverse_acting_process_is_identified_and_controlled(cooler):
    tuning, _ = cooler
    model = tuning.to_json()["step_tests"]["heat"]
    assert [model[each] for each in ("gain", "lag", "dead_time")] == pytest.approx(
        [-0.5, 10, 4], 0.05
    )
    assert tuning.parameters["gain[0]"] < 0
    assert tuning.comparison.difference("tuned", "start").verdict == "better"


def test_a_measured_disturbance_is_fed_forward(cooler):
    assert cooler[0].parameters["feedforward.load[0]"] == pytest.approx(2, rel=0.35)


def test_the_settings_are_in_the_users_units(cooler):
    text = " ".join(str(cooler[0]).split())
    assert f"gain Kc | {cooler[0].parameters['gain[0]']:g} %/K" in text
    assert "action | direct" in text
    assert "sample time | 2 s" in text


def test_its_file_and_its_text_both_give_the_reported_returns(cooler):
    tuning, out = cooler
    text = json.loads((out / "tuning.json").read_text())["controller"]
    for each in simhitch.compare(Cooler, [out, text], episodes=30).controllers:
        np.testing.assert_allclose(each.returns, tuning.result.returns)


def test_an_integrating_process_is_brought_to_its_set_point_with_no_offset():
    tuning = simhitch.tune(Tank, "pid", steps=15_000, episodes=20)
    assert "integrating" in str(tuning)
    assert abs(tuning.result.loops["level"].figures["offset"].mean) < 0.02
    assert "feedforward" not in tuning.controller


def test_an_unstable_process_is_held():
    assert simhitch.tune(Runaway, "pid", steps=15_000, episodes=10).result.mean > -2


def test_inputs_are_paired_by_their_relative_gains_or_as_the_user_says():
    tuning = simhitch.tune(Crossed, "pid", steps=4000, episodes=2)
    loops = tuning.to_json()["step_tests"]
    assert [loops[each]["input"] for each in ("y[0]", "y[1]")] == ["u[1]", "u[0]"]
    assert loops["y[0]"]["relative_gain"] == pytest.approx(4 / 3, rel=0.01)
    told = simhitch.tune(Crossed, "pid", pairs={"y[0]": "u[0]"}, steps=2000, episodes=2)
    assert told.found.arguments["pairs"] == {"y[0]": "u[0]", "y[1]": "u[1]"}


def test_each_role_gets_loops_of_its_own_which_its_agents_share():
    role = Role({"heat": Real(setpoint=1)}, {"valve": Real(-5, 5)})
    agents = {"warm": ("a", "b"), "cold": ("c",)}

    class Rooms(MultiAgentWorld):
        spec = Spec("rooms", dict.fromkeys(agents, role), agents=agents, batch=32)

        def reset(self, seed, start):
            self.count = -1
            self.heat = {("warm", 0): 0.0, ("warm", 1): 2.0, ("cold", 0): 0.0}
            return self.step({})

        def step(self, actions):
            self.count += 1
            for agent, action in actions.items():
                sign = 1 if agent[0] == "warm" else -1
                self.heat[agent] += 0.3 * (sign * action["valve"] - self.heat[agent])
            status = 2 * (self.count == 10)
            return JointStep(
                {a: TimeStep({"heat": x}, -abs(x - 1), status) for a, x in self.heat.items()}
            )

    tuning = simhitch.tune(Rooms, "pid", steps=25_000, episodes=1)
    gains = {role: each.loops[0].gain for role, each in tuning.policy.roles.items()}
    assert gains["warm"] > 0 > gains["cold"]
    assert tuning.result.mean > -4.5  # of which 3 are the start's
    assert "cold.heat" in str(tuning)


def test_given_settings_are_held_and_given_ranges_are_kept():
    tuning = simhitch.tune(
        Tank, "pid(integral_time=inf)", vary="gain=0.1:0.5", steps=6000, episodes=2
    )
    assert tuning.policy.of(None).loops[0].integral_time == np.inf
    assert tuning.parameters["gain[0]"] == 0.5
    assert "gain[0], 0.5, lies on a bound" in tuning.notes[0]


def test_compare_tunes_what_has_no_numbers(monkeypatch):
    monkeypatch.setattr("simhitch.rivals.defaults.PID_EPISODES", 150)
    result = simhitch.compare(Tank, "pid", "constant", episodes=10)
    assert result["pid"].mean > result["constant"].mean / 4
    assert "pid was tuned on other episodes, as pid(pairs=" in result.notes[0]


@pytest.mark.parametrize(
    ("source", "controller", "complaint"),
    [
        ("CartPole-v1", "pid", "needs a set point"),
        (Crossed, "pid(pairs={'y[2]': 'u[0]'})", r"unknown measurement.*'y\[2\]'"),
        (Crossed, "pid(pairs={'y[0]': 'u[0]', 'y[1]': 'u[0]'})", "an action of its own"),
        (Crossed, "pid(gain=[1, 2, 3])", "one for each of 2 loops"),
        (Crossed, "pid(gian=1)", "did you mean 'gain'"),
        (Tank, "constant(inflow=11)", "outside 0 to 10"),
    ],
)
@pytest.mark.parametrize("job", [simhitch.tune, simhitch.compare])
def test_what_cannot_be_is_named(job, source, controller, complaint):
    with pytest.raises(InputError, match=complaint):
        job(source, controller)
