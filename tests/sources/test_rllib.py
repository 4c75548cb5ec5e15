"""These use RLlib's own classes, but do not start Ray."""

from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

import simhitch
from simhitch import MendWarning, SimulatorError
from simhitch.contract import DECIDING as D
from simhitch.contract import TERMINATED, TRUNCATED
from tests.many_agents import CLOCK, Shifts, story

EXAMPLES = "ray.rllib.examples.envs.classes.multi_agent"


class Scripted(MultiAgentEnv):
    """Each line of the script: who is given an observation, the rewards, who ends, who is cut."""

    def __init__(self, script, declared="ab"):
        super().__init__()
        self.script = script
        self.possible_agents = list(declared)
        self.observation_space, self.action_space = CLOCK, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.clock = -1
        return self.step({})[0], {}

    def step(self, actions):
        self.clock += 1
        seen, rewards, ended, cut = [*self.script[self.clock], {}, {}, {}][:4]
        flags = ({"__all__": False} | dict.fromkeys(each, True) for each in (ended, cut))
        return dict.fromkeys(seen, np.float32([self.clock])), rewards, *flags, {}


ALL = ["__all__"]
TURNS = [("a",), ("b", {"a": 1, "b": 2}), ("", {"a": 4}), ("a", {"b": 8}), ("", {"a": 16}, (), ALL)]


@pytest.mark.parametrize(
    ("source", "options", "simultaneous"),
    [
        (f"{EXAMPLES}.tic_tac_toe:TicTacToe", {}, False),
        (f"{EXAMPLES}.rock_paper_scissors:RockPaperScissors", {}, True),
        (f"{EXAMPLES}.guess_the_number_game:GuessTheNumberGame", {"horizon": 30}, False),
        (f"{EXAMPLES}.two_step_game:TwoStepGame", {}, True),
        (f"{EXAMPLES}:MultiAgentCartPole", {"num_agents": 3}, True),
        (Scripted, {"script": TURNS}, False),
    ],
)
def test_it_conforms(source, options, simultaneous):
    assert simhitch.make(source, **options).spec.simultaneous == simultaneous
    simhitch.assert_conforms(source, steps=60, **options)


def test_rewards_wait_for_the_agents_next_row_and_empty_steps_are_skipped():
    assert story(Scripted, script=TURNS) == {
        "a": [(0, 0, D), (3, 5, D), (3, 16, TRUNCATED)],
        "b": [(1, 2, D), (1, 8, TRUNCATED)],
    }


def test_an_agent_that_never_had_a_turn_keeps_its_reward():
    told = story(Scripted, script=[("a",), ("a", {"a": 1, "b": -1}, ALL)])
    assert told == {"a": [(0, 0, D), (1, 1, TERMINATED)], "b": [(0, -1, TERMINATED)]}


def test_the_episode_ends_with_its_last_agent():
    told = story(Scripted, script=[("ab",), ("ab", {}, "a"), ("b", {"b": 1}, (), "b")])
    assert told == {
        "a": [(0, 0, D), (1, 0, TERMINATED)],
        "b": [(0, 0, D), (1, 0, D), (2, 1, TRUNCATED)],
    }


def test_undeclared_agents_arrive_without_end():
    script = [([f"car{n}"], {f"car{n - 1}": 1}, [f"car{n - 1}"]) for n in range(1, 20)]
    options = {"script": [(["car0"],), *script, ([], {}, ALL)], "declared": ()}
    told = story(Scripted, **options)
    assert len(told) == 20
    assert told["car 18"] == [(18, 0, D), (18, 1, TERMINATED)]
    simhitch.assert_conforms(Scripted, **options)


def test_the_old_api_is_mended():
    class Old(Scripted):
        def reset(self):
            self.clock = -1
            return self.step({})[0]

        def step(self, actions):
            seen, rewards, _, cut, _ = super().step(actions)
            return seen, rewards, cut, {"a": {"TimeLimit.truncated": cut["__all__"]}}

    with pytest.warns(MendWarning) as said:
        assert story(Old, script=TURNS) == story(Scripted, script=TURNS)
    assert "four values" in str(said[1].message)


def test_rllibs_own_wrappers_give_the_same_episodes():
    from pettingzoo.classic import connect_four_v3

    class Punctual(Shifts):  # RLlib's wrapper knows only the agents that are there at the start
        hours: ClassVar = Shifts.hours | {"cook_1": (0, 9)}

    assert story(lambda: ParallelPettingZooEnv(Punctual())) == story(Punctual)
    direct, wrapped = (
        simhitch.compare(source, "random", episodes=3).controllers[0].steps
        for source in (connect_four_v3.env, lambda: PettingZooEnv(connect_four_v3.env()))
    )
    assert direct.tolist() == wrapped.tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (("ac",), "unknown agent 'c'; choose from a, b"),
        (("ab", {"c": 1}), "unknown agent 'c'"),
        (("ab", 1.0), "'reward' is 1.0, where a dict with an entry for each agent is due"),
    ],
)
def test_bad_results_are_named(line, message):
    with pytest.raises(SimulatorError, match=f"Scripted: .*{message}.*step 1; seed 0"):
        story(Scripted, script=[("ab",), line])
