"""Policies with random weights of the kind that the learner gives, with memory or without."""

import numpy as np

from simhitch.contract import SampleTime, Set
from simhitch.encoding.codec import ActionCodec, declared_scaling, width
from simhitch.policy import Layer, Memory, Network, RolePolicy


def random_policy(role, memory=False, *, hidden=16, pooled=True, activation="tanh", **rest):
    rng = np.random.default_rng(0)

    def layer(inputs, outputs, activation="linear"):
        weight = rng.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        return Layer(weight, rng.normal(0, 0.1, outputs).astype(np.float32), activation)

    branches = {
        name: [layer(width(each) // each.most - 1, 5, "relu"), layer(5, 3, "relu")]
        for name, each in role.observation.items()
        if isinstance(each, Set) and pooled
    }
    observed = sum(width(each) for name, each in role.observation.items() if name not in branches)
    features, outputs = observed + 6 * len(branches), ActionCodec(role.action).width
    if memory:
        errors = layer(observed, 2) if observed else None
        memory = Memory(observed, np.full(outputs, 0.25, np.float32), (1, 1, 3.0, 10.0), errors)
    first = layer(features + (memory.size - 1 if memory else 0), hidden, activation)
    last = layer(hidden, outputs)
    # A linear path through the activation, by which an input and its lag nearly cancel.
    first.weight[0] *= 1e-3
    first.bias[0] = 0
    last.weight[:, 0] *= 1e3
    if memory and observed:
        first.weight[0, 0] += 0.03
        first.weight[0, features + outputs] -= 0.03
    # A very wide action is not scaled by its codec, so the network's own weights span it.
    low, high = ActionCodec(role.action).bounds()
    for score in np.flatnonzero(np.isfinite(high) & (high - low > 2)):
        half = (high[score] - low[score]) / 2
        last.weight[score] *= half
        last.bias[score] = low[score] + half
        for lag in range(len(memory.time_constants) + 1 if memory else 0):
            first.weight[:, features + lag * (observed + outputs) + score] /= half
    rest.setdefault("sample_time", SampleTime(0.5))
    scaling, network = declared_scaling(role.observation), Network([first, last], branches)
    return RolePolicy(role, scaling, 1e6, network, memory or None, **rest)
