import importlib.util
import random
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import simhitch
from simhitch import InputError, MendWarning, SimulatorError
from simhitch.contract import TERMINATED, TRUNCATED
from tests.driving import reset, step
from tests.envs import Counter, Doors, Nested, Parcels, Thermostat, Unreliable

OLD_FILE = """
import gym
from gym import spaces
from gym.utils import seeding
import numpy as np

class Old(gym.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def seed(self, seed=None):
        self.np_random, _ = seeding.np_random(seed)

    def reset(self):
        return np.float32(self.np_random.rand(1))

    def step(self, action):
        return self.reset(), 1.0, True, {"TimeLimit.truncated": bool(action)}
"""


WITHOUT_GYM = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "gym" else find(name, *rest)
"""


class Sloppy:
    """A plain class with every habit that is mended."""

    observation_space = spaces.Box(-9, 9, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.buffer = np.zeros(2)

    def reset(self):
        self.count = 0
        return self.step(0)[0]

    def step(self, action):
        self.count += 1
        self.buffer[:] = np.random.normal(), random.random()
        return self.buffer, self.buffer[0], self.count == 5, {}


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
@pytest.mark.parametrize(
    "source",
    ["CartPole-v1", "Blackjack-v1", "FrozenLake-v1", Nested, Doors, Sloppy, Thermostat, Parcels],
)
def test_it_conforms(source):
    simhitch.assert_conforms(source, steps=30)


def test_an_episode_is_the_environments_own():
    env, simulator = gymnasium.make("CartPole-v1"), simhitch.make("CartPole-v1")
    assert reset(simulator, seed=7).observation == env.reset(seed=7)[0].tolist()
    for _ in range(6):
        assert step(simulator, action=1).observation == env.step(1)[0].tolist()


def test_each_repair_is_said_once_and_the_callers_generators_are_left_alone():
    np.random.seed(3)
    with warnings.catch_warnings(record=True, action="always") as said:
        envs = simhitch.to_vector(Sloppy, worlds=3, normalize=False)
        seen = [envs.reset(seed=0)[0], *(envs.step(np.zeros(3, int))[0] for _ in range(12))]
    assert np.random.random() == np.random.RandomState(3).random()
    assert len(np.unique(seen)) == 13 * 3 * 2
    notes = [str(each.message) for each in said if each.category is MendWarning]
    for words in ("no info", "four values", "float64", "one buffer", "global random"):
        assert sum(words in each for each in notes) == 1


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_a_file_for_old_gym_loads_unedited(tmp_path):
    (file := tmp_path / "old.py").write_text(OLD_FILE)
    simulator = simhitch.make(file)
    assert reset(simulator, 4) == reset(simulator, 4) != reset(simulator, 5)
    assert step(simulator, action=0).status == TERMINATED
    reset(simulator)
    assert step(simulator, action=1).status == TRUNCATED


@pytest.mark.parametrize("has_gym", [True, False])
def test_an_id_in_old_gyms_registry_runs_with_its_time_limit(tmp_path, has_gym):
    if has_gym and not importlib.util.find_spec("gym"):
        pytest.skip("needs the package gym")
    endless = OLD_FILE.replace("1.0, True", "min(1.0, np.Inf), False").replace("def seed", "def _")
    register = 'gym.register("Old-v0", entry_point="depots:Old", max_episode_steps=4)'
    (tmp_path / "depots.py").write_text(f"{endless}\n{register}")
    code = f"""{"" if has_gym else WITHOUT_GYM}
import simhitch
print(simhitch.compare("depots:Old-v0", "random", episodes=2).controllers[0].returns.tolist())
print(simhitch.make("Old-v0", workers={int(has_gym)}).spec.horizon)"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split("\n") == ["[4.0, 4.0]", "4", ""], done.stderr
    assert "unmaintained" not in done.stderr


def test_reset_may_return_a_list():
    class Listing(Counter):
        def reset(self, **keywords):
            return list(super().reset(**keywords))

    assert reset(simhitch.make(Listing)) == reset(simhitch.make(Counter))


def test_a_file_that_makes_warnings_errors_still_gets_its_notes(tmp_path):
    (file := tmp_path / "strict.py").write_text(
        "import warnings\nfrom tests.sources.test_gym import Sloppy\nwarnings.simplefilter('error')"
    )
    with warnings.catch_warnings(record=True, action="always") as said:
        reset(simhitch.make(f"{file}:Sloppy"))
        with pytest.raises(UserWarning):
            warnings.warn("the user's own", stacklevel=1)
    assert any("no info" in str(each.message) for each in said)


def test_an_error_is_placed_at_the_users_line_and_not_in_numpy():
    with pytest.raises(InputError, match=r"Singular matrix \(test_gym.py, line"):
        simhitch.make(lambda: np.linalg.inv([[0]]))


def test_a_nested_action_arrives_in_its_own_form():
    simulator = simhitch.make(Nested)
    action = {"gear": -1, "rest.0": [15.0, 99.0], "rest.1": [1, 0], "rest.2": [1, 2]}
    reset(simulator)
    seen = vars(step(simulator, **action))
    assert {name: seen[f"echo.{name}"] for name in action} == action | {"rest.0": [15, 35]}


@pytest.mark.parametrize(
    ("how", "complaint"),
    [
        ("raise", "RuntimeError: the pole snapped"),
        ("nan observation", r"'observation' is nan at \[1\]"),
        ("nan reward", "'reward' is nan"),
        ("long", r"'observation' has shape \(5,\), but is declared as \(4,\)"),
        ("short", r"'observation' has shape \(1,\), but is declared as \(4,\)"),
    ],
)
def test_a_fault_names_the_simulator_field_world_step_and_seed(how, complaint):
    envs = simhitch.to_vector(Unreliable, worlds=3, how=how)
    envs.reset(seed=49)
    with pytest.raises(
        SimulatorError, match=f"Unreliable: .*{complaint}.*world 1, step 3; seed 50"
    ):
        for _ in range(3):
            envs.step(np.zeros(3, int))


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("reacter", {}, "unknown source 'reacter'; did you mean 'reactor'"),
        ("CartPole-v9", {}, "did you mean 'CartPole-v"),
        ("flock", {"boid": 3}, "unknown option 'boid'; did you mean 'boids'"),
        (Counter, {"horizn": 3}, "did you mean 'horizon'"),
        ("tests.envs:Countr", {}, "did you mean 'Counter'"),
        (object(), {}, "not a simulator"),
    ],
)
def test_a_wrong_name_gets_a_near_match(source, options, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.make(source, **options)


class Changing(Counter):
    """Plain for long enough to be read by columns. Then its result has other values in it."""

    def __init__(self, place, value):
        self.place, self.value, self.calls = place, value, 0

    def reset(self, *, seed=None, options=None):
        if self.calls > 6 and self.place == "reset":
            raise self.value
        return super().reset(seed=seed)

    def step(self, action):
        self.calls += 1
        result = [np.float32([0]), 1.0, bool(action), False, {}]
        if self.calls == 6 and self.place != "reset":
            result[self.place] = self.value
        return tuple(result)


def after_six_steps(place, value):
    envs = simhitch.to_vector(Changing, worlds=2, place=place, value=value)
    envs.reset(seed=0)
    return envs, [envs.step([0, 0]) for _ in range(6)][-1]


@pytest.mark.parametrize("flag", [True, np.True_, 1, np.array([True])])
def test_a_late_flag_may_be_any_bool(flag):
    assert after_six_steps(2, flag)[1][2].all() and after_six_steps(3, flag)[1][3].all()


@pytest.mark.parametrize(
    ("place", "value"),
    [(0, np.float32([0, 0])), (0, ["1"]), (1, "1"), (1, None), (2, None), (2, 2), (3, "")],
)
def test_a_late_fault_is_refused_as_an_early_one_is(place, value):
    name = ["observation", "reward", "terminated", "truncated"][place]
    with pytest.raises(SimulatorError, match=f"'{name}'.*world 0, step 6"):
        after_six_steps(place, value)


def test_a_reset_among_steps_is_named_as_such():
    envs, _ = after_six_steps("reset", KeyError("day"))
    envs.step([0, 1])
    with pytest.raises(SimulatorError, match=r"reset\(\) raised KeyError.*world 1, step 0"):
        envs.step([0, 0])
