"""Many flocks as one simulator."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from simhitch.contract import (
    TRUNCATED,
    Actions,
    Array,
    Controller,
    Frame,
    InputError,
    Picture,
    Real,
    Rows,
    Simulator,
    Spec,
    Values,
    unknown,
)
from simhitch.encoding.packed import packer
from simhitch.loading.user_code import check_count
from simhitch.randomness.seeds import mix
from simhitch.sims.flock import rules
from simhitch.sims.flock.baseline import Idle, Rule
from simhitch.sims.flock.dynamics import kernel, lattice, move, noise, random_start, squared
from simhitch.sims.flock.senses import Sight, each_neighbour, look
from simhitch.stepping.worlds import world_states

MOST_BOIDS = 1_000_000
MOST_BOIDS_IN_ALL = 20_000_000
_BOIDS_WORTH_A_STEP = 8192
_START, _NOISE = 1, 2  # separate streams of an episode's randomness
_summary, _measured = packer(rules.ROLES["summary"].observation), packer(rules.METRICS)


class Flock(Simulator):
    """`boids` fly for `horizon` steps, from headings within `spread` degrees of one direction.

    Each sees its neighbours as a "summary" of fixed length, or one by one as a "set".
    """

    def __init__(
        self,
        worlds: int = 1,
        *,
        boids: int = 10,
        spread: float = 90,
        horizon: int = 500,
        neighbours: str = "summary",
    ) -> None:
        boids = check_count("boids", boids, most=MOST_BOIDS)
        if worlds * boids > MOST_BOIDS_IN_ALL:
            raise InputError(
                f"{worlds:,} worlds of {boids:,} boids are more than {MOST_BOIDS_IN_ALL:,} boids;"
                " use fewer worlds"
            )
        if type(spread) is bool or not hasattr(spread, "__float__") or not 0 <= spread <= 180:
            raise InputError(f"spread must be an angle from 0 to 180 degrees, not {spread!r}")
        if str(neighbours) not in rules.ROLES:
            raise unknown("view of the neighbours", neighbours, rules.ROLES)
        self.worlds = worlds
        self._horizon = check_count("horizon", horizon)
        self.spec = Spec(
            "flock",
            {rules.BOID: rules.ROLES[neighbours]},
            agents={rules.BOID: tuple(f"{rules.BOID}_{number}" for number in range(boids))},
            cooperative=True,
            start={
                "position": Real(shape=(boids, 2)),
                "velocity": Real(-rules.FASTEST, rules.FASTEST, shape=(boids, 2)),
            },
            metrics=rules.METRICS,
            horizon=self._horizon,
            batch=min(max(_BOIDS_WORTH_A_STEP // boids, 1), 128),
            training=rules.TRAINING,
        )
        self._boids, self._spread, self._as_set = boids, spread, neighbours == "set"
        self._sites = lattice(boids)
        self._agents = np.tile(np.arange(boids), worlds)
        self._position = np.zeros((worlds, boids), complex)
        self._velocity = np.ones((worlds, boids), complex)
        self._keys = np.zeros(worlds, np.uint64)
        self._steps = np.zeros(worlds, np.int64)
        self._earned = np.zeros(worlds)
        self._collisions = np.zeros((worlds, boids), np.int64)

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        position, velocity = random_start(self._sites, self._spread, mix(_START, seeds))
        if start and "position" in start:
            position = _as_complex(start["position"])
        if start and "velocity" in start:
            velocity = _checked_velocity(_as_complex(start["velocity"]))
        self._position[worlds], self._velocity[worlds] = position, velocity
        self._keys[worlds] = mix(_NOISE, seeds)
        self._steps[worlds] = self._earned[worlds] = self._collisions[worlds] = 0
        sight = look(self._position, self._velocity, worlds)
        return self._frame(worlds, sight, np.zeros(position.shape))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        given = actions[rules.BOID]
        worlds = given.world[:: self._boids].copy()
        steer = _as_complex(given.values["steer"]).reshape(len(worlds), self._boids)
        _advance(self._position, self._velocity, self._keys, self._steps, worlds, steer)
        sight = look(self._position, self._velocity, worlds)
        _settle(self._earned, self._collisions, worlds, steer, sight)
        return self._frame(worlds, sight, sight.reward)

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {"rule": Rule, "idle": Idle}

    def render(self, world: int) -> Array:
        from simhitch.sims.flock.drawing import snapshot

        return snapshot(self.scene(world))

    def scene(self, world: int) -> Values:
        return {
            "position": _as_pairs(self._position[world]).astype(np.float32),
            "velocity": _as_pairs(self._velocity[world]).astype(np.float32),
        }

    def illustrate(self, scenes: Sequence[Values]) -> Sequence[Picture]:
        from simhitch.sims.flock.drawing import animation, paths

        return [paths(scenes), animation(scenes)]

    def _frame(self, worlds: Array, sight: Sight, reward: Array) -> Frame:
        steps, boids = self._steps[worlds], self._boids
        state = world_states(steps >= self._horizon)
        rows = Rows(
            worlds.repeat(boids),
            self._agents[: len(worlds) * boids].copy(),
            (state * TRUNCATED).repeat(boids),
            reward.ravel(),
            self._observation(worlds, sight),
        )
        metrics = _measured(_metrics(self._earned, self._collisions, self._steps, worlds, sight))
        return Frame({rules.BOID: rows}, worlds.copy(), state, steps * rules.TIME_STEP, metrics)

    def _observation(self, worlds: Array, sight: Sight) -> Values:
        counts = sight.counts.ravel()
        summary = _summary(sight.summary.view(float).reshape(len(counts), -1))
        if not self._as_set:
            return summary
        distance, spacing, velocity = (
            each.reshape(len(counts), -1)
            for each in each_neighbour(self._position, self._velocity, worlds, sight)
        )
        return {
            "speed": summary["speed"],
            "neighbours": counts,
            "neighbours.distance": distance,
            "neighbours.spacing": _as_pairs(spacing),
            "neighbours.velocity": _as_pairs(velocity),
        }


@kernel
def _advance(
    positions: Array, velocities: Array, keys: Array, steps: Array, worlds: Array, steer: Array
) -> None:
    for flock, world in enumerate(worlds):
        gusts = noise(keys[world], steps[world], positions.shape[1])
        move(positions[world], velocities[world], steer[flock], gusts)
        steps[world] += 1


@kernel
def _settle(earned: Array, collisions: Array, worlds: Array, steer: Array, sight: Sight) -> None:
    """Takes the cost of steering off each reward, and adds the step to each flock's totals."""
    for flock, world in enumerate(worlds):
        for boid in range(steer.shape[1]):
            sight.reward[flock, boid] -= rules.EFFORT_COST * squared(steer[flock, boid])
            earned[world] += sight.reward[flock, boid]
            collisions[world, boid] += sight.collided[flock, boid]


@kernel
def _metrics(earned: Array, collisions: Array, steps: Array, worlds: Array, sight: Sight) -> Array:
    """A row for each flock, in the order of `METRICS`."""
    table, boids = np.empty((len(worlds), 6)), collisions.shape[1]
    for flock, world in enumerate(worlds):
        boid_steps = max(steps[world], 1) * boids
        table[flock] = (
            earned[world] / boid_steps,
            collisions[world].sum() / boid_steps,
            sight.polarization[flock],
            sight.connectedness[flock],
            np.count_nonzero(collisions[world]) / boids,
            sight.local_alignment[flock],
        )
    return table


def _as_complex(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs, float).view(complex)[..., 0]


def _as_pairs(vectors: Array) -> Array:
    return vectors.view(float).reshape(*vectors.shape, 2)


def _checked_velocity(velocity: Array) -> Array:
    speed = np.abs(velocity)
    wrong = ~np.isclose(speed, speed.clip(rules.SLOWEST, rules.FASTEST))
    if wrong.any():
        world, boid = np.argwhere(wrong)[0]
        raise InputError(
            f"the start gives boid {boid} a speed of {speed[world, boid]:g}, but speeds are from"
            f" {rules.SLOWEST:g} to {rules.FASTEST:g}"
        )
    return velocity
