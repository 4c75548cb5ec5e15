import numpy as np
import pytest

import simhitch
from simhitch import InputError, Real, SimulatorError
from simhitch.contract import Actions, Frame, Rows, Simulator, Spec
from simhitch.encoding.checks import checked_all
from simhitch.encoding.codec import ObservationCodec, declared_scaling
from simhitch.encoding.packed import packer
from simhitch.randomness.seeds import SeedSeries, episode_seeds, uniform
from simhitch.sims.reactor import episodes, plant

FIELDS = {"level": Real(0, 4), "flows": Real(shape=(2,))}


@pytest.mark.parametrize(
    ("boids", "world", "agent", "complaint"),
    [
        (3, [0, 0], [0, 1], "world 0 needs one action for each of its 3"),
        (3, [0, 0, 0], [1, 1, 1], "world 0 needs one action for each"),
        (3, [2, 2, 2], [0, 1, 2], "world 2 has no episode running"),
        (1, [0, 0], [0, 0], "world 0 needs one action for each of its 1"),
        (1, [1, 0], [0, 0], "sorted by world"),
        (1, [0], [2**32], "world 0 needs"),
        (1, [-1], [0], "from 0 to 2"),
        (1, [0.0], [0], "whole numbers"),
    ],
)
def test_only_the_deciding_agents_reach_a_kernel(boids, world, agent, complaint):
    flock = simhitch.make("flock", worlds=3, boids=boids)
    flock.reset([1], [1])
    flock.reset([0], [0])
    with pytest.raises(InputError, match=complaint):
        flock.step({"boid": Actions(world, agent, {"steer": np.zeros((len(world), 2))})})
    answer = Actions([1] * boids, list(range(boids)), {"steer": np.zeros((boids, 2))})
    assert flock.step({"boid": answer}).worlds.tolist() == [1]


def test_packed_columns_are_encoded_and_checked_as_plain_ones():
    packed = packer(FIELDS)(np.arange(6.0).reshape(2, 3))
    codec = ObservationCodec(FIELDS, declared_scaling(FIELDS))
    assert codec.encode(packed).tolist() == codec.encode(dict(packed)).tolist()
    packed.table[1, 2] = np.inf
    with pytest.raises(SimulatorError, match=r"'flows' is inf at \[1\].*world 8"):
        checked_all(FIELDS, packed, np.array([7, 8]), "observation")


def test_a_worlds_seeds_do_not_depend_on_its_neighbours():
    series = SeedSeries(2)
    series.begin([0, 1], [5, 6])
    taken = [series.take(np.arange(2) if count % 3 else np.array([0]))[0] for count in range(1100)]
    assert taken == [5, *episode_seeds(5, range(1, 1100))]


def test_the_reactors_compiled_draws_are_the_common_ones():
    seeds = np.array([0, 7, 2**40])
    drawn = plant.STEADY * (1 + plant.START_SPREAD * (2 * uniform(seeds, 3) - 1))
    assert episodes.random_starts(seeds).T.tolist() == np.minimum(drawn, plant.HIGHEST).tolist()


class Refilling(Simulator):
    spec = Spec.single("refilling", {"x": Real()}, {"push": Real(0, 1)})

    def __init__(self, worlds):
        self.worlds, self.x = worlds, np.zeros(1)

    def reset(self, worlds, seeds, start=None):
        self.x[:] = 0
        return self.frame(worlds)

    def step(self, actions):
        self.x += 1
        return self.frame(actions["agent"].world)

    def frame(self, worlds):
        running = np.zeros(1, np.int8)
        rows = Rows(worlds, 0 * worlds, running, self.x, {"x": self.x})
        return Frame({"agent": rows}, worlds, running, self.x)


@pytest.mark.parametrize("source", [Refilling, Refilling(1)])
def test_frames_are_kept_from_a_simulator_that_refills_its_arrays(source):
    simulator, push = simhitch.make(source), {"agent": Actions([0], [0], {"push": [0]})}
    frames = [simulator.reset([0], [0]), simulator.step(push), simulator.step(push)]
    assert [each.rows["agent"].observation["x"][0] for each in frames] == [0, 1, 2]
    with pytest.raises(AssertionError, match="a frame owns its arrays"):
        simhitch.assert_conforms(Refilling, worlds=1, steps=3)
