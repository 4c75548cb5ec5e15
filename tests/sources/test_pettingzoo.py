import numpy as np
import pytest
from gymnasium import spaces

import simhitch
from simhitch import InputError, MendWarning, SimulatorError
from simhitch.contract import DECIDING as D
from simhitch.contract import TERMINATED, TRUNCATED
from tests.many_agents import CLOCK, Relay, Shifts, story

SPREAD = "mpe2.simple_spread_v4:parallel_env"
TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
SHIFTS = {
    "cook_0": [(0, 0, D), (1, 1, D), (2, 1, TERMINATED)],
    "cook_1": [(1, 0, D), (2, 1, D), (3, 1, D), (4, 1, TRUNCATED)],
    "guard": [(0, 0, D), (1, 1, D), (2, 1, D), (3, 1, D), (4, 1, TRUNCATED)],
}
RELAY = {
    "runner_0": [(0, 0, D), (2, 0, TERMINATED)],
    "runner_1": [(1, 1, D), (3, 1, D), (5, 1, TRUNCATED)],
    "runner_2": [(2, 1, D), (4, 1, D), (5, 0, TRUNCATED)],
}


def altered(change):
    """`Shifts`, with `change` applied to what each step returns."""

    class Altered(Shifts):
        def step(self, actions):
            return change(*super().step(actions))

    return Altered


@pytest.mark.parametrize(
    "source",
    [Shifts, Relay, SPREAD, TIC_TAC_TOE, "mpe2.simple_speaker_listener_v4:env"],
)
def test_it_conforms(source):
    simhitch.assert_conforms(source, steps=60)


def test_agents_join_and_leave_without_dummy_rows():
    assert story(Shifts) == SHIFTS


def test_turns_keep_masks_rewards_and_endings():
    assert story(Relay) == RELAY


def test_a_horizon_truncates_with_the_last_rewards():
    assert story(Shifts, horizon=1) == {
        "cook_0": [(0, 0, D), (1, 1, TRUNCATED)],
        "cook_1": [(1, 0, TRUNCATED)],
        "guard": [(0, 0, D), (1, 1, TRUNCATED)],
    }
    assert story(Relay, horizon=1) == {
        "runner_0": [(0, 0, D), (1, 0, TRUNCATED)],
        "runner_1": [(1, 1, TRUNCATED)],
        "runner_2": [(1, 0, TRUNCATED)],
    }


def test_returns_equal_those_of_the_environments_own_loop():
    from mpe2 import simple_tag_v4

    comparison = simhitch.compare(simple_tag_v4.parallel_env, lambda seen: 1, episodes=2)
    (result,) = comparison.controllers
    for episode, seed in enumerate(comparison.seeds.tolist()):
        env, earned = simple_tag_v4.parallel_env(), {"adversary": 0, "agent": 0}
        env.reset(seed=seed)
        while env.agents:
            for agent, reward in env.step(dict.fromkeys(env.agents, 1))[1].items():
                earned[agent[:-2]] += reward
        assert result.returns[episode] == pytest.approx(sum(earned.values()))
        for role, own in earned.items():
            assert result.episode_metrics[f"{role}_return"][episode] == pytest.approx(own)


def test_lanes_differ_between_worlds_and_keep_truncation():
    env = simhitch.to_vector(SPREAD, worlds=2, max_cycles=2)
    observations, _ = env.reset(seed=0)
    assert len(np.unique(observations, axis=0)) == 6
    env.step(np.zeros(6, int))
    _, _, terminated, truncated, _ = env.step(np.zeros(6, int))
    assert truncated.all()
    assert not terminated.any()


def test_metrics_are_means_over_the_agents_infos():
    (result,) = simhitch.compare(Shifts, "random", episodes=1, metrics="tips").controllers
    assert result.metrics == {"cook_return": 5, "guard_return": 4, "tips": 9}


@pytest.mark.parametrize(
    ("source", "roles", "agents"),
    [
        (Shifts, None, {"cook": ("cook_0", "cook_1"), "guard": ("guard",)}),
        (Shifts, "each", {name: (name,) for name in Shifts.hours}),
        (Shifts, {"staff": "cook_*"}, {"staff": ("cook_0", "cook_1"), "guard": ("guard",)}),
        (Relay, "shared", {"agent": ("runner_0", "runner_1", "runner_2")}),
        (
            Relay,
            {"last": ["runner_2"]},
            {"runner": ("runner_0", "runner_1"), "last": ("runner_2",)},
        ),
    ],
)
def test_roles(source, roles, agents):
    assert simhitch.make(source, roles=roles).spec.agents == agents


def test_namesakes_with_other_spaces_get_a_role_of_their_own():
    class Uneven(Relay):
        def action_space(self, agent):
            return spaces.Discrete(6 if agent == "runner_0" else 7)

    agents = {"runner": ("runner_0",), "runner_1": ("runner_1", "runner_2")}
    assert simhitch.make(Uneven).spec.agents == agents


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ("shared", "'cook_0' and 'guard' cannot share the role 'agent'"),
        ({"staff": ["cok_0"]}, "'cok_0'; did you mean 'cook_0'"),
        ({"a": "cook_*", "b": "*_1"}, "puts agent 'cook_1' in 'a' and in 'b'"),
        (3, "roles must be 'shared', 'each', or"),
    ],
)
def test_bad_roles_are_named(roles, message):
    with pytest.raises(InputError, match=message):
        simhitch.make(Shifts, roles=roles)


def test_agents_need_not_be_declared():
    class Open(Shifts):
        def __init__(self):
            pass

    assert simhitch.make(Open).spec.agents is None
    assert list(story(Open).values()) == [SHIFTS["cook_0"], SHIFTS["guard"], SHIFTS["cook_1"]]
    simhitch.assert_conforms(Open)


def test_the_old_parallel_api_is_mended():
    class Old:
        def __init__(self):
            self.new = Shifts()
            self.possible_agents = self.new.possible_agents
            self.observation_spaces = dict.fromkeys(Shifts.hours, CLOCK)
            self.action_spaces = {name: self.new.action_space(name) for name in Shifts.hours}

        def reset(self):
            return self.new.reset()[0]

        def step(self, actions):
            seen, rewards, ends, cuts, _ = self.new.step(actions)
            dones = {name: ends[name] or cuts[name] for name in seen}
            return (
                seen,
                rewards,
                dones,
                {name: {"TimeLimit.truncated": cuts[name]} for name in seen},
            )

    with pytest.warns(MendWarning) as said:
        assert story(Old) == SHIFTS
    assert "four values" in str(said[1].message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda o, r, *rest: (o, 1.5, *rest),
            "'reward' is 1.5, where a dict with an entry for each",
        ),
        (lambda o, r, e, *rest: (o, r, False, *rest), "'terminated' is False, where a dict"),
        (lambda o, *rest: (list(o.values()), *rest), "'observation' is .*, where a dict"),
        (lambda o, r, *rest: (o, r | {"cook_7": 1}, *rest), "unknown agent 'cook_7'; did you mean"),
        (lambda o, r, e, *rest: (o, r, e | {"thief": False}, *rest), "unknown agent 'thief'"),
        (
            lambda o, r, *rest: (o, r | {"guard": None}, *rest),
            "of agent 'guard' is None, where a n",
        ),
        (lambda o, r, *rest: (o, r | {"guard": np.nan}, *rest), "of agent 'guard' is nan"),
        (
            lambda o, *rest: ({k.replace("gua", "gau"): v for k, v in o.items()}, *rest),
            "agent 'guard' is given no observation .*'gaurd'",
        ),
        (lambda *all_five: all_five[:3], "not four or five values"),
    ],
)
def test_bad_results_are_named(change, message):
    with pytest.raises(SimulatorError, match=f"shifts: .*{message}.*step 1; seed 0"):
        story(altered(change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o, *rest: (o | {"common": 0}, *rest), "'common' is not an agent"),
        (lambda o, r, e, *rest: (o, r, {}, *rest), "leaves without a flag"),
        (lambda o, r, *rest: (o, {"cook_0": 1} | r, *rest), "rewarded after its end"),
    ],
)
def test_what_is_mended_is_said(change, message):
    with pytest.warns(MendWarning, match=message):
        assert story(altered(change)) == SHIFTS


def test_an_agent_cannot_come_back():
    class Returning(Shifts):
        def at_work(self):
            return super().at_work() + ["cook_0"] * (self.clock == 3)

    with pytest.raises(SimulatorError, match="'cook_0' is asked to act after its end"):
        story(Returning)


def test_a_turn_that_never_passes_on_is_named():
    class Stuck(Relay):
        def _was_dead_step(self, action):
            pass

    with pytest.raises(SimulatorError, match="the turn stays with agent 'runner_0'"):
        story(Stuck)
