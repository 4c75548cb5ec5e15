"""A live model acts as it does in Stable-Baselines3, or is refused."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces, wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import simhitch
from simhitch import InputError, MendWarning
from tests.envs import Doors
from tests.sb3_models import Depot, Oven, Plant, our_return, sb3s_return, trained

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::simhitch.MendWarning")

NESTED = spaces.Dict(b=spaces.Box(100, 200, (2, 2)), a=spaces.Discrete(3))


def assert_acts_as_in_sb3(source, model):
    assert our_return(source, model) == pytest.approx(sb3s_return(model), rel=1e-4)


def reloaded(model, folder, **keywords):
    model.save(folder / "model.zip")
    return type(model).load(folder / "model.zip", **keywords)


@pytest.mark.parametrize(
    ("observed", "acted"),
    [
        (spaces.Box(0, 9, (2, 2), np.float64), spaces.Box(-1, 1, (2, 2))),
        (spaces.Discrete(4), spaces.MultiDiscrete([2, 3])),
        (spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)),
        (spaces.MultiBinary(3), spaces.Discrete(3)),
        (spaces.Box(0, 255, (4, 5, 3), np.uint8), spaces.Box(-9, 9, (1,))),
        (NESTED, spaces.Box(-9, 9, (1,))),
    ],
)
def test_on_the_environments_own_spaces(tmp_path, observed, acted):
    source = partial(Plant, observed, acted)
    model = trained(PPO, source(), policy="MultiInputPolicy" if observed is NESTED else "MlpPolicy")
    assert_acts_as_in_sb3(source, model)
    assert our_return(source, reloaded(model, tmp_path)) == our_return(source, model)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("source", [Oven, Depot])
def test_on_a_face(tmp_path, source, normalize):
    model = trained(SAC, simhitch.to_sb3(source, normalize=normalize), noise=0.01)
    assert_acts_as_in_sb3(source, model)
    assert our_return(source, model.policy) == our_return(source, model)


def test_a_model_that_does_not_tell_its_scaling_is_shown_the_default_with_a_note(tmp_path):
    model = trained(PPO, simhitch.to_sb3(Oven))
    due = sb3s_return(model)
    del model.observation_space.simhitch_normalize
    with pytest.warns(MendWarning, match="does not tell whether its observations were scaled"):
        assert our_return(Oven, reloaded(model, tmp_path)) == pytest.approx(due, rel=1e-4)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("observed", [None, NESTED])
def test_under_vec_normalize(tmp_path, algorithm, observed):
    source = partial(Plant, observed, spaces.Box(-9, 9, (1,)))
    env = VecNormalize(DummyVecEnv([source]), norm_obs_keys=observed and ["b"])
    model = trained(algorithm, env, policy="MultiInputPolicy" if observed else "MlpPolicy")
    assert_acts_as_in_sb3(source, model)
    with pytest.raises(InputError, match="trained under VecNormalize.*env="):
        our_return(source, reloaded(model, tmp_path))
    assert our_return(source, reloaded(model, tmp_path, env=env)) == our_return(source, model)


def test_a_loaded_off_policy_model_with_no_sign_of_vec_normalize_runs_with_a_note(tmp_path):
    source = partial(Plant, None, spaces.Discrete(3))
    model = trained(DQN, source())
    with pytest.warns(MendWarning, match="taken not to have been"):
        assert our_return(source, reloaded(model, tmp_path)) == sb3s_return(model)


def test_a_recurrent_model_keeps_its_state_for_each_episode():
    model = trained(RecurrentPPO, simhitch.to_sb3(Oven), policy="MlpLstmPolicy", lstm_hidden_size=4)
    assert_acts_as_in_sb3(Oven, model)


def test_masks_reach_a_model_on_the_environments_own_spaces():
    class Masked(Doors):
        def action_masks(self):
            return np.arange(3) != self.locked

    model = trained(MaskablePPO, Masked(), policy="MultiInputPolicy", noise=0)
    model.policy.action_net.bias.data[2] = 100  # the highest door, were it not for the mask
    assert simhitch.compare(Doors, model, episodes=5).controllers[0].mean > 0


def test_rescaled_actions_are_scaled_back():
    assert_acts_as_in_sb3(Plant, trained(PPO, wrappers.RescaleAction(Plant(), -1, 1)))


def test_other_options_of_the_same_environment_may_change_its_bounds():
    model = trained(PPO, Plant(action_space=spaces.Box(-1, 1, (1,))))
    assert_acts_as_in_sb3(partial(Plant, None, spaces.Box(-5, 5, (1,))), model)


@pytest.mark.parametrize(
    ("wrap", "complaint"),
    [
        (lambda env: wrappers.RescaleAction(env, 0, 5), "actions run from"),
        (wrappers.NormalizeObservation, "NormalizeObservation"),
        (lambda env: VecFrameStack(DummyVecEnv([lambda: env]), 2), "4 numbers, and the source's 2"),
    ],
)
def test_a_wrapper_that_the_source_lacks_is_refused(wrap, complaint):
    with pytest.raises(InputError, match=complaint):
        our_return(Plant, trained(PPO, wrap(Plant())))


def test_a_wrapper_that_leaves_the_spaces_alone_is_named():
    model = trained(PPO, wrappers.TransformObservation(Plant(), np.negative, None))
    with pytest.warns(MendWarning, match="under TransformObservation"):
        our_return(Plant, model)
