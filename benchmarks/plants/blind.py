"""Gymnasium's CartPole and Pendulum, with their velocities hidden."""

import gymnasium as gym


def _seeing(name, entries):
    env = gym.make(name)
    space = gym.spaces.Box(env.observation_space.low[entries], env.observation_space.high[entries])
    return gym.wrappers.TransformObservation(env, lambda seen: seen[entries], space)


def cartpole():
    return _seeing("CartPole-v1", [0, 2])


def pendulum():
    return _seeing("Pendulum-v1", [0, 1])
