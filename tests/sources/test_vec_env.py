from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import simhitch
from simhitch import MendWarning
from simhitch.contract import TERMINATED, TRUNCATED
from tests.driving import reset, step


class Stairs(gymnasium.Env):
    """Only the action `legal` is allowed. The second stair is the last."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, legal):
        self.legal = legal

    def reset(self, *, seed=None, options=None):
        self.stair = 0
        return np.float32([0]), {}

    def step(self, action):
        assert action == self.legal
        self.stair += 1
        ends = self.stair == 2
        return np.float32([self.stair]), 100 + action, ends and not action, ends and action == 1, {}

    def action_masks(self):
        return np.arange(2) == self.legal


PARTS = [partial(Stairs, 0), partial(Stairs, 1)]


def test_it_gives_what_its_environment_would():
    vector = simhitch.compare(lambda: make_vec_env("Pendulum-v1", 2), "random", episodes=3)
    plain = simhitch.compare("Pendulum-v1", "random", episodes=3)
    assert np.array_equal(vector.controllers[0].returns, plain.controllers[0].returns)


@pytest.mark.parametrize(
    ("make", "last"),
    [
        (lambda: DummyVecEnv(PARTS), [2]),
        (lambda: gymnasium.vector.SyncVectorEnv(PARTS), [2]),
        (lambda: VecFrameStack(DummyVecEnv(PARTS), 2), [1, 2]),
    ],
)
def test_every_part_plays_with_its_own_mask_and_final_observation(make, last):
    with simhitch.make(make) as simulator:
        for seed, ending in enumerate([TERMINATED, TRUNCATED]):
            allowed = simulator.reset([0], [seed]).rows["agent"].allowed["action"]
            assert allowed.argmax() == seed
            _, final = (step(simulator, action=seed) for _ in range(2))
            assert (final.observation, final.status) == (last, ending)


def test_normalizing_is_left_out_and_the_users_object_keeps_it():
    vector = VecFrameStack(VecNormalize(DummyVecEnv(PARTS)), 2)
    with pytest.warns(MendWarning, match="VecNormalize is left out"):
        simulator = simhitch.make(vector)
    reset(simulator)
    seen = step(simulator, action=0)
    assert (seen.observation, seen.reward) == ([0, 1], 100)
    assert isinstance(vector.venv, VecNormalize)
