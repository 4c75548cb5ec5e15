"""A motor that turns a load through an elastic shaft.

Only the load's speed is measured, with noise. The reference is the Kalman filter and LQR of the
true model.
"""

import gymnasium as gym
import numpy as np
from scipy.linalg import expm, solve_discrete_are

DT, MOTOR, LOAD, STIFFNESS, DAMPING = 0.01, 0.02, 0.05, 12.0, 0.02  # s, kg m2, kg m2, Nm, Nm s
MOST_TORQUE, TORQUE_NOISE, SENSOR_NOISE, EFFORT = 30.0, 0.5, 0.1, 0.1  # Nm, Nm, rad/s
FLOW = np.array(  # motor speed, twist, load speed; then the two torques
    [
        np.array([-DAMPING, -STIFFNESS, DAMPING, 1, 0]) / MOTOR,
        [1, 0, -1, 0, 0],
        np.array([DAMPING, STIFFNESS, -DAMPING, 0, 1]) / LOAD,
        *np.zeros((2, 5)),
    ]
)
A, B, PUSH = np.split(expm(FLOW * DT)[:3], [3, 4], axis=1)


class Env(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)  # speed and set point
    action_space = gym.spaces.Box(-MOST_TORQUE, MOST_TORQUE, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        speed, self.target = self.np_random.uniform(90, 110, 2)
        self.state, self.steps = np.array([speed, 0, speed]), 0
        return self.observe(), {}

    def step(self, action):
        torque = min(max(float(action[0]), -MOST_TORQUE), MOST_TORQUE)
        load = TORQUE_NOISE * self.np_random.standard_normal()
        self.state = A @ self.state + B[:, 0] * torque + PUSH[:, 0] * load
        cost = (self.state[2] - self.target) ** 2 + EFFORT * torque**2
        self.steps += 1
        if self.steps % 50 == 0:
            self.target = self.np_random.uniform(90, 110)
        return self.observe(), -cost, False, self.steps == 150, {}

    def observe(self):
        noise = SENSOR_NOISE * self.np_random.standard_normal()
        return np.float32([self.state[2] + noise, self.target])


COST_TO_GO = solve_discrete_are(A, B, np.diag([0, 0, 1]), [[EFFORT]])
GAIN = np.linalg.solve(EFFORT + B.T @ COST_TO_GO @ B, B.T @ COST_TO_GO @ A)[0]
SPREAD = solve_discrete_are(A.T, np.eye(3)[:, 2:], PUSH @ PUSH.T * TORQUE_NOISE**2, SENSOR_NOISE**2)
TRUST = SPREAD[:, 2] / (SPREAD[2, 2] + SENSOR_NOISE**2)


class Reference:
    state = None

    def __call__(self, observation):
        speed, target = observation
        state = np.array([speed, 0, speed]) if self.state is None else self.state
        state = state + TRUST * (speed - state[2])
        torque = np.clip(-GAIN @ (state - [target, 0, target]), -MOST_TORQUE, MOST_TORQUE)
        self.state = A @ state + B[:, 0] * torque
        return np.float32([torque])
