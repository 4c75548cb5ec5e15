import numpy as np
import pytest

from simhitch.randomness.seeds import EpisodeSeeds, SeedSeries, episode_seeds, mix


def hashed(seed, count):
    return (mix(seed, np.arange(count)) >> np.uint64(33)).astype(np.int64)


@pytest.mark.parametrize("seed", [0, 2**63 - 1])
def test_no_seed_of_a_long_run_repeats(seed):
    seeds = episode_seeds(seed, np.arange(3_000_000))
    assert np.diff(np.sort(seeds)).all() and seeds.min() >= 0 and seeds.max() < 2**31
    some = [2_999_999, 5, 70_000]
    assert episode_seeds(seed, some).tolist() == seeds[some].tolist()


def test_the_first_episodes_keep_their_seeds_unless_two_were_the_same():
    seed = next(each for each in range(10**5) if len(np.unique(hashed(each, 1000))) < 1000)
    seeds = episode_seeds(seed, np.arange(1000))
    assert len(np.unique(seeds)) == 1000 and (seeds != hashed(seed, 1000)).sum() == 1


def test_a_face_follows_the_same_series():
    series, world = SeedSeries(2), np.array([1])
    series.begin([1], [7])
    taken = [series.take(world)[0] for _ in range(1100)]
    assert taken == [7, *episode_seeds(7, range(1, 1100))]


def test_seeds_that_are_drawn_ahead_are_the_same():
    seeds = EpisodeSeeds(3)
    for numbers in map(np.array, ([0, 0, 1], [1023, 1024], [5], [9, 2**30], [2**30 + 1023, 2**30])):
        assert seeds[numbers].tolist() == episode_seeds(3, numbers).tolist()
