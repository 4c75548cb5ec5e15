"""The flock's constants, and what a boid sees and does.

The figures are those of the environment behind Stable-Baselines3 issue 1907 (`Flocking-RL`),
except for the lowest speed and the number of neighbours.
"""

from simhitch.contract import Real, Role, Set

BOID = "boid"

TIME_STEP = 0.1
ACCELERATION = 5.0
NOISE = 0.5
SLOWEST, FASTEST = 1.0, 2.5
COLLISION = 2.0
PREFERRED = 4.0
SIGHT = 6.0
MOST_NEIGHBOURS = 6
JITTER = 0.6

COLLISION_COST = 2.0
LONELINESS_COST = 1.0
EFFORT_COST = 0.02

# In the boid's own frame: x along its velocity, y to its left. A learner needs no rescaling.
_VECTOR = Real(-2, 2, shape=(2,), typical=0, scale=1)
_SPEED = Real(-1, 1)
_ACTION = {"steer": Real(-1, 1, shape=(2,))}

SUMMARY_VECTORS = ("nearest_spacing", "nearest_velocity", "mean_spacing", "mean_velocity")
ROLES = {
    "summary": Role(
        {
            "speed": _SPEED,
            "has_neighbour": Real(0, 1, typical=0, scale=1),
            **dict.fromkeys(SUMMARY_VECTORS, _VECTOR),
        },
        _ACTION,
    ),
    "set": Role(
        {
            "speed": _SPEED,
            "neighbours": Set(
                {
                    "distance": Real(0, SIGHT, typical=PREFERRED, scale=PREFERRED - COLLISION),
                    "spacing": _VECTOR,
                    "velocity": _VECTOR,
                },
                most=MOST_NEIGHBOURS,
            ),
        },
        _ACTION,
    ),
}
"""By the option `neighbours`."""

METRICS = {
    "mean_reward": Real(high=1),
    "collision_rate": Real(0, 1),
    "polarization": Real(0, 1),
    "connectedness": Real(0, 1),
    "ever_collided": Real(0, 1),
    "local_alignment": Real(-1, 1),
}

TRAINING = {
    "options": {"spread": 180, "horizon": 100},
}
