"""Small plants and briefly trained Stable-Baselines3 models, with SB3's own returns for them."""

import copy

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

import simhitch
from simhitch import Choice, Integer, control, observed


class Plant(gymnasium.Env):
    """Every episode is the same. It pays for every part of the action, so that none can differ."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = copy.deepcopy(observation_space) or spaces.Box(
            -np.inf, np.inf, (2,)
        )
        self.action_space = action_space or spaces.Box(15, 35, (1,))
        self.is_default = observation_space is None

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        reward = np.ravel(action) @ np.arange(1.0, 1 + np.size(action)) * self.count
        return self.observe(), float(reward), False, self.count == 8, {}

    def observe(self):
        if self.is_default:
            return np.float32([300 + self.count, -self.count / 10])
        return self.observation_space.sample()


class Oven(simhitch.Model):
    """Its observation has a scale and no bounds, so scaling does not show in a Box."""

    heat = observed(typical=300, scale=20)
    valve = control(-1, 1)
    horizon = 8

    def start(self, rng):
        self.heat = 290.0

    def advance(self, rng):
        self.heat += 5 * self.valve

    def reward(self):
        return self.valve


class Depot(simhitch.Model):
    """Real, whole, very wide and chosen actions in one Box."""

    stock = observed(0, 50)
    price = control(15, 35)
    power = control(0, 1e7)
    order = control(Integer(0, 9))
    route = control(Choice(3))
    horizon = 8

    def start(self, rng):
        self.stock = 5.0

    def advance(self, rng):
        self.stock += 5

    def reward(self):
        return self.price + self.power / 1e6 + 10 * self.order + 100 * self.route


def trained(algorithm, env, steps=32, noise=0.3, policy="MlpPolicy", **keywords):
    """After some gradient steps. Noise is added, since a young model's actions hardly vary."""
    if issubclass(algorithm, OffPolicyAlgorithm):
        sizes = {"buffer_size": 100, "learning_starts": steps - 4, "batch_size": 8}
    else:
        sizes = {"n_steps": steps} | ({"batch_size": steps} if "PPO" in algorithm.__name__ else {})
        sizes |= {"n_epochs": 1} if "PPO" in algorithm.__name__ else {}
    keywords = {"net_arch": [8, 8], **keywords}
    use_sde = {"use_sde": True} if keywords.get("squash_output") else {}
    model = algorithm(policy, env, policy_kwargs=keywords, seed=0, **sizes, **use_sde).learn(steps)
    for each in model.policy.parameters():
        each.data += noise * torch.randn_like(each)
    return model


def sb3s_return(model):
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = normalizer.norm_reward = False
    return evaluate_policy(model, model.env, 1, warn=False)[0]


def our_return(source, controller):
    (result,) = simhitch.compare(source, controller, episodes=3, worlds=2).controllers
    assert np.allclose(result.returns, result.mean, rtol=1e-4)
    return result.mean
