"""A flock as one joint environment, in the style of the question in Stable-Baselines3 issue 1907.

It has the old gym API, absolute positions and velocities, and one reward for the whole team. Its
spaces depend on the number of boids, so a policy for all of them fits that number only. With
`agents=rows`, the boids share a policy that runs with any number, and this file stays as it is:

    simhitch train examples/joint_flock.py --set agents=rows --set relative=true --out joint
    simhitch compare examples/joint_flock.py joint/policy.safetensors random \
        examples/joint_flock.py:do_nothing --set agents=rows --set relative=true --set boids=10
"""

import gym
import numpy as np
from gym import spaces

TIME_STEP = 0.1
TOP_ACCELERATION = 5.0
TOP_SPEED = 2.5
SAFE_DISTANCE = 2.0
BEST_DISTANCE = 4.0
NEIGHBOURHOOD = 6.0


class JointFlock(gym.Env):
    """An episode ends when two boids collide or one has no neighbour, or after `steps` steps."""

    def __init__(self, boids=3, steps=200):
        self.boids = boids
        self.steps = steps
        self.observation_space = spaces.Box(-np.inf, np.inf, (boids, 4), np.float32)
        self.action_space = spaces.Box(-TOP_ACCELERATION, TOP_ACCELERATION, (2 * boids,))

    def reset(self):
        # A triangular grid, filled row by row and shaken a little.
        row, column = np.divmod(np.arange(self.boids), np.ceil(np.sqrt(self.boids)))
        grid = BEST_DISTANCE * np.stack([column + row % 2 / 2, row * np.sqrt(3) / 2], axis=1)
        self.position = grid - grid.mean(axis=0) + np.random.uniform(-0.5, 0.5, grid.shape)
        self.velocity = np.random.uniform(-1.5, 1.5, grid.shape)
        self.count = 0
        return self.observe()

    def step(self, action):
        acceleration = action.reshape(self.boids, 2) + np.random.normal(0, 0.5, (self.boids, 2))
        self.velocity += acceleration * TIME_STEP
        speed = np.linalg.norm(self.velocity, axis=1, keepdims=True)
        self.velocity *= np.minimum(1, TOP_SPEED / speed)
        self.position += self.velocity * TIME_STEP
        self.count += 1

        distance = np.linalg.norm(self.position[:, None] - self.position, axis=2)
        np.fill_diagonal(distance, np.inf)
        nearest = distance.min(axis=1)
        failed = bool(nearest.min() < SAFE_DISTANCE or nearest.max() >= NEIGHBOURHOOD)
        out_of_time = self.count >= self.steps and not failed
        reward = 0.0 if failed else self.reward(distance)
        return self.observe(), reward, failed or out_of_time, {"TimeLimit.truncated": out_of_time}

    def observe(self):
        return np.hstack([self.position, self.velocity]).astype(np.float32)

    def reward(self, distance):
        """Each boid earns up to 1 for keeping its distance, and up to 1 for flying as others do."""
        near = distance < NEIGHBOURHOOD
        comfort = np.maximum(0, 1 - np.abs(distance - BEST_DISTANCE) / 2)
        spacing = comfort.sum(axis=1) / near.sum(axis=1)
        own, theirs = self.velocity @ [1, 1j], near @ self.velocity @ [1, 1j]
        alignment = 1 - np.abs(np.angle(own * theirs.conj())) / np.pi
        return float(np.sum(spacing + alignment))


def do_nothing(observation):
    """A controller for one boid, to compare with."""
    return [0.0, 0.0]
