"""Policies with random weights, for any role."""

import torch

from simhitch.encoding.codec import ActionCodec, declared_scaling
from simhitch.policy import Network, RolePolicy
from simhitch.training.networks import Features, to_layers


def untrained(role):
    torch.manual_seed(0)
    features, outputs = Features(role.observation), ActionCodec(role.action).width
    layers = [torch.nn.Linear(features.size, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs)]
    network = Network(to_layers(layers), features.branches())
    return RolePolicy(role, declared_scaling(role.observation), 10.0, network)
