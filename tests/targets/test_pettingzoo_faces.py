import os
from functools import partial

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import aec_to_parallel

import simhitch
from simhitch import InputError
from tests.many_agents import Relay, Shifts

TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"


class Undeclared(Shifts):
    def __init__(self):
        pass


AT_ONCE = [
    ("flock", {"boids": 4, "horizon": 12}),
    ("flock", {"boids": 4, "horizon": 12, "neighbours": "set", "normalize": False}),
    ("mpe2.simple_speaker_listener_v4:parallel_env", {"max_cycles": 5}),
    (Shifts, {}),
    (Undeclared, {}),
    ("CartPole-v1", {}),
]
BY_TURNS = [(Relay, {}), (TIC_TAC_TOE, {}), ("routing", {"episode_length": 200})]

# PettingZoo's tests warn of matters of taste, such as an agent's name.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")


@pytest.mark.parametrize(("source", "options"), AT_ONCE)
def test_the_parallel_face_passes_pettingzoos_tests(source, options):
    make = partial(simhitch.to_pettingzoo, source, **options)
    parallel_api_test(make(), 30)
    parallel_seed_test(make, 30)


@pytest.mark.parametrize(("source", "options"), AT_ONCE + BY_TURNS)
def test_the_aec_face_passes_pettingzoos_tests(source, options):
    make = partial(simhitch.to_aec, source, **options)
    api_test(make(), 30)
    seed_test(make, 30)


def test_the_parallel_face_gives_back_what_the_source_gave():
    face, own = simhitch.to_pettingzoo(Shifts, normalize=False), Shifts()
    assert face.reset(seed=0)[0] == own.reset(seed=0)[0]
    while own.agents:
        assert set(face.agents) == set(own.agents)
        actions = {agent: face.action_space(agent).sample() for agent in own.agents}
        assert face.step(actions)[:4] == own.step(actions)[:4]
    assert face.agents == []


@pytest.mark.parametrize("seed", range(4))
def test_the_aec_face_gives_back_a_games_turns_masks_and_rewards(seed):
    from pettingzoo.classic import tictactoe_v3

    def turns(env):
        rng, told = np.random.default_rng(seed), []
        env.reset(seed=seed)
        assert env.agents == ["player_1", "player_2"]
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, info = env.last()
            board = seen["observation"] if isinstance(seen, dict) else seen
            told.append((agent, board.ravel().tolist(), reward, terminated, truncated))
            mask = seen["action_mask"] if isinstance(seen, dict) else info.get("action_mask")
            env.step(None if terminated else rng.choice(np.flatnonzero(mask)))
        return sorted(told)

    assert turns(simhitch.to_aec(TIC_TAC_TOE, normalize=False)) == turns(tictactoe_v3.env())


def test_both_faces_and_the_vector_face_run_the_same_episodes():
    options = {"boids": 3, "horizon": 3}
    faces = simhitch.to_pettingzoo("flock", **options), simhitch.to_aec("flock", **options)
    envs, vector = (faces[0], aec_to_parallel(faces[1])), simhitch.to_vector("flock", **options)
    steer = np.float32([[1, 0], [0, 1], [-1, 0.5]])
    for seed in (7, None):
        vector.reset(seed=seed)
        expected = vector.step(steer)
        for env in envs:
            env.reset(seed=seed)
            seen, rewards, *_, infos = env.step(dict(zip(env.agents, steer, strict=True)))
            assert np.array_equal(list(seen.values()), expected[0])
            assert list(rewards.values()) == expected[1].tolist()
            assert infos["boid_2"]["polarization"] == expected[4]["polarization"][2]


@pytest.mark.parametrize("face", [simhitch.to_pettingzoo, simhitch.to_aec])
def test_a_start_is_fixed_and_drawn(face):
    env = face("flock", boids=2, render_mode="rgb_array")
    start = {"position": [[0, 0], [9, 0]], "velocity": [[1, 0], [1, 0]]}
    images = []
    for seed in (0, 1):
        env.reset(seed=seed, options={"start": start})
        images.append(env.render())
    assert images[0].shape == (480, 480, 3)
    assert np.array_equal(*images)


def test_a_source_draws_through_the_face():
    env = simhitch.to_pettingzoo("mpe2.simple_spread_v4:parallel_env", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape[2] == 3


def test_turns_are_not_passed_off_as_parallel():
    with pytest.raises(InputError, match=r"relay: its agents take turns.*use to_aec"):
        simhitch.to_pettingzoo(Relay)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (1, r"takes a dict with an action for each agent, as in \{'cook_0': ...\}, not 1"),
        ({"cook_0": 1, "gaurd": [0, 0]}, "unknown agent 'gaurd'; did you mean 'guard'"),
        ({"cook_0": 1}, "agent 'guard' must decide, but is given no action"),
        ({"cook_0": 1, "cook_1": 1, "guard": [0, 0]}, "agent 'cook_1' is not in the episode"),
        ({"cook_0": 1, "guard": 0.5}, r"agent 'guard' got 0.5: .* must have shape \(2,\)"),
        ({"cook_0": None, "guard": [0, 0]}, "agent 'cook_0' got None"),
        ({"cook_0": 3, "guard": [0, 0]}, "agent 'cook_0' got 3: .*outside 0 to 2"),
        ({"cook_0": 1, "guard": [0, np.nan]}, r"agent 'guard' got \[0, nan\]"),
    ],
)
def test_bad_actions_are_named_and_nothing_is_lost(actions, message):
    env = simhitch.to_pettingzoo(Shifts, normalize=False)
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions)
    assert env.step({"cook_0": 1, "guard": [0, 0]})[0]["guard"] == 1


def test_the_aec_face_names_misuse():
    env = simhitch.to_aec(Relay)
    with pytest.raises(InputError, match=r"call reset\(\) first"):
        env.step(0)
    env.reset()
    with pytest.raises(InputError, match="unknown agent 'runner_7'"):
        env.observe("runner_7")
    with pytest.raises(InputError, match="agent 'runner_0' got None"):
        env.step(None)
    env.step(0)
    env.step(1)
    with pytest.raises(InputError, match="'runner_0' has ended, so its action must be None"):
        env.step(2)


def test_a_lost_episode_is_a_truncation_that_says_so():
    class Crashing(Shifts):
        def step(self, actions):
            os._exit(1)

    env = simhitch.to_pettingzoo(Crashing, workers=1)
    try:
        env.reset(seed=0)
        _, rewards, terminated, truncated, infos = env.step({"cook_0": 1, "guard": [0, 0]})
    finally:
        env.close()
    assert (rewards["guard"], terminated["guard"], truncated["guard"]) == (0, False, True)
    assert infos["guard"] == {"lost": True}
    assert env.agents == []
