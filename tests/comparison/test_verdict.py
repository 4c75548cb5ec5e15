import numpy as np
import pytest

from simhitch.comparison import Difference, Result, judge
from simhitch.comparison.results import Crossings, PairedResults
from simhitch.comparison.statistics import Estimate, median_interval
from simhitch.contract import Limit
from tests.comparison.plants import Pair

EQUAL = {
    "normal": lambda rng, count: rng.normal(size=count),
    "a coin": lambda rng, count: rng.choice([-1.0, 1.0], count),
    "exponential": lambda rng, count: rng.exponential(size=count) - 1,
    "lognormal": lambda rng, count: rng.lognormal(size=count) - np.exp(0.5),
    "rare crashes of both": lambda rng, count: np.subtract(*(rng.random((2, count)) < 0.1) * 99.0),
}


@pytest.mark.parametrize("kind", EQUAL)
@pytest.mark.parametrize("episodes", [2, 3, 5, 6, 10, 20, 50])
def test_equal_means_are_told_apart_no_more_often_than_the_level(kind, episodes):
    rng = np.random.default_rng(episodes)
    found = [Difference.of("a", "b", EQUAL[kind](rng, episodes)).verdict for _ in range(300)]
    assert found.count("better") + found.count("worse") <= 15


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    found = [Difference.of("a", "b", rng.normal(1, 1, 30)).verdict for _ in range(50)]
    assert found.count("better") >= 45


def test_the_medians_interval_is_that_of_the_sign_test():
    assert median_interval(np.arange(1.0, 21)) == (6, 15)
    assert np.isnan(median_interval(np.arange(5.0))).all()


def test_the_steps_of_one_episode_count_as_one():
    values = np.random.default_rng(0).normal(size=12)
    repeated = Estimate.of(values.repeat(5), np.arange(12).repeat(5))
    assert repeated.interval == pytest.approx(Estimate.of(values).interval)


def results(crossed=(), **returns):
    """`crossed` has, by controller, whether each episode crossed a limit that allows 5%."""

    def result(name, values):
        excess = np.where(dict(crossed).get(name, np.zeros(len(values))), 1.0, -1.0)
        limits = {"spill": Crossings(Limit("y", high=1, chance=0.05), excess)}
        ones = np.ones(len(values))
        return Result(
            name, values, ones, ones, {}, {}, (), limits=limits, is_random=name == "random"
        )

    return PairedResults(Pair.spec, {}, 0, [], {}, [result(*each) for each in returns.items()])


@pytest.mark.parametrize("chance", [0, 0.08])
@pytest.mark.parametrize("rivals", [["pi"], ["pi", "constant"]])
def test_of_equal_controllers_a_win_is_claimed_no_more_often_than_the_level(rivals, chance):
    rng, names, wins = np.random.default_rng(1), ["policy", *rivals], 0
    for _ in range(200):
        returns = {name: -rng.lognormal(size=50) for name in names}
        crossed = {name: rng.random(50) < chance for name in names}
        wins += judge(results(crossed, **returns), "policy").wins
    assert wins <= 5


LUCK = np.linspace(-20, -10, 50)
OFTEN = np.arange(50) < 20


def test_a_win_is_over_the_best_rival_and_says_by_how_much():
    verdict = judge(results(policy=LUCK + 2, weak=LUCK - 5, pi=LUCK, random=LUCK - 99), "policy")
    assert (verdict.wins, verdict.rival, verdict.use) == (True, "pi", "policy")
    text = "\n".join(verdict.lines)
    assert "-13 against -15, a difference of +2 [2, 2]" in text
    assert f"5 worst episodes of each: {LUCK[:5].mean() + 2:.4g} against" in text
    assert "policy keeps the limit spill: crossed in 0 of 50" in text


@pytest.mark.parametrize(
    ("policy", "why"),
    [(LUCK - 1, "is worse"), (LUCK[::-1], "does not clearly beat"), (LUCK[:3] + 1, "too few")],
)
def test_short_of_a_win_it_says_to_use_the_rival(policy, why):
    rival = LUCK[: len(policy)]
    verdict = judge(results(policy=policy, weak=rival - 9, pi=rival), "policy")
    assert (verdict.wins, verdict.use) == (False, "pi")
    assert verdict.lines[0].startswith("Use the rival, pi: ") and why in verdict.lines[0]


@pytest.mark.parametrize(
    ("crossed", "gain", "expected"),
    [
        ({"policy": OFTEN}, 5, (False, "pi")),
        ({"pi": OFTEN}, -5, (True, "policy")),
        ({"pi": np.arange(50) < 7, "policy": np.arange(50) < 5}, -5, (False, "policy")),
        ({"pi": np.arange(50) < 3}, -5, (False, "pi")),
        ({"pi": OFTEN, "policy": OFTEN}, 5, (True, None)),
    ],
)
def test_whoever_alone_breaks_a_limit_is_no_winner(crossed, gain, expected):
    verdict = judge(results(crossed, policy=LUCK + gain, pi=LUCK), "policy")
    assert (verdict.wins, verdict.use) == expected


def test_a_crossing_that_luck_explains_is_a_doubt_and_not_a_defeat():
    verdict = judge(results({"policy": np.arange(50) < 3}, policy=LUCK + 5, pi=LUCK), "policy")
    assert verdict.wins and "But policy may break the limit spill" in verdict.lines[0]


def test_the_best_rival_is_one_that_keeps_the_limits():
    verdict = judge(results({"bold": OFTEN}, policy=LUCK, bold=LUCK + 5, pi=LUCK - 1), "policy")
    assert (verdict.wins, verdict.rival) == (True, "pi")
    assert "bold has a mean return of -10, but is no winner" in verdict.lines[-1]


def test_random_is_never_recommended():
    verdict = judge(results(policy=LUCK - 1, random=LUCK), "policy")
    assert verdict.use is None and "The only rival is random" in verdict.lines[-1]


def test_a_controller_cannot_win_by_losing_its_bad_episodes():
    verdict = judge(results(policy=np.where(OFTEN, np.nan, LUCK + 1), pi=LUCK), "policy")
    assert (verdict.wins, verdict.use) == (False, "pi") and "crashed" in verdict.lines[0]
