import dataclasses
import json

import numpy as np
import pytest
from scipy import stats

import simhitch
from simhitch import InputError, SimulatorError
from simhitch.comparison import traces
from simhitch.comparison.filming import Filmed
from simhitch.controllers.basic import RandomController
from simhitch.randomness.seeds import episode_seeds
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.rollout import Plan, play
from tests.comparison import menagerie
from tests.comparison.menagerie import CLERK, Market, Tank, flood, hold

TANK = f"{menagerie.__file__}:Tank"


def return_by_hand(controller, seed):
    tank, rng, total = Tank(), np.random.default_rng(seed), 0.0
    tank.start(rng)
    for _ in range(tank.horizon):
        tank.inflow = np.clip(controller({"level": tank.level}), 0, 0.2)
        tank.advance(rng)
        total += tank.reward()
        if tank.terminated():
            break
    return total


def test_every_controller_gets_the_same_seeds_though_episodes_differ_in_length():
    comparison = simhitch.compare(Tank, [hold, flood], episodes=9, seed=4, worlds=2)
    seeds = episode_seeds(4, np.arange(9))
    for controller in (hold, flood):
        expected = [return_by_hand(controller, seed) for seed in seeds]
        np.testing.assert_allclose(comparison[controller.__name__].returns, expected)
    assert (comparison["hold"].failures, comparison["flood"].failures) == (0, 9)
    assert comparison["flood"].terminated.all() and not comparison["hold"].terminated.any()
    assert len(set(comparison["flood"].steps)) > 1


@pytest.mark.parametrize("source", [Tank, Market])
def test_nothing_depends_on_the_number_of_worlds(source, monkeypatch):
    monkeypatch.setattr(traces, "_MOST_ROWS", 20)
    one, many = (simhitch.compare(source, "random", episodes=12, worlds=n) for n in (1, 5))
    assert one.to_json() == many.to_json()
    np.testing.assert_equal(one["random"].traces, many["random"].traces)
    assert all(20 < len(trace["time"]) <= 50 for trace in one["random"].traces.values())


def test_reward_before_a_first_decision_counts_in_the_return():
    result = simhitch.compare(Market, "random", episodes=3)["random"]
    credited = sum(trace["values"][:, -1].sum() for trace in result.traces.values())
    assert result.returns.sum() == pytest.approx(credited + 3 * 100)
    assert set(result.traces) == {"buyer", CLERK}


def test_controllers_may_be_listed_named_or_given_one_by_one():
    def names(*controllers):
        return [each.name for each in simhitch.compare(Tank, *controllers, episodes=1).controllers]

    assert names("random", hold, "random") == ["random", "hold", "random (2)"]
    assert names({"mine": hold, "chance": "random"}) == ["mine", "chance"]
    with pytest.raises(InputError, match="at least one controller"):
        names([])


def with_gaps(gaps):
    comparison = simhitch.compare(Tank, "random", "random", episodes=1)
    first, second = comparison.controllers
    level = np.random.default_rng(1).normal(0, 100, len(gaps))
    results = (
        dataclasses.replace(first, returns=level + gaps),
        dataclasses.replace(second, returns=level),
    )
    return dataclasses.replace(comparison, controllers=results).differences[0]


def test_intervals_are_paired_and_agree_with_students():
    gaps = np.random.default_rng(0).normal(0.5, 1, 200)
    difference = with_gaps(gaps)
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    np.testing.assert_allclose(difference.mean_interval, expected, atol=0.01)
    assert difference.median_interval[0] < np.median(gaps) < difference.median_interval[1]
    assert (difference.wins, difference.verdict) == ((gaps > 0).sum(), "better")


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [([0, 0], "identical"), ([1], "not clear"), ([1, 2, -1], "not clear"), ([-1, -2] * 5, "worse")],
)
def test_verdicts(gaps, verdict):
    assert with_gaps(np.array(gaps, float)).verdict == verdict


def test_with_too_few_episodes_it_says_so():
    comparison = simhitch.compare(Tank, hold, flood, episodes=5)
    assert comparison.differences[0].verdict == "not clear"
    assert comparison.to_json()["differences"][0]["too_few"]
    assert "too few episodes" in str(comparison)


def test_a_lost_episode_is_null_and_counts_in_no_figure(cli, tmp_path):
    (tmp_path / "starts.csv").write_text("level\n0.6\n1.4\n0.8\n0.9\n")
    arguments = (
        "--starts",
        "starts.csv",
        "--set",
        "crashes_above=1.2",
        "--workers",
        1,
        "--worlds",
        1,
    )
    done = cli(
        "compare",
        TANK,
        f"{menagerie.__file__}:hold",
        "random",
        *arguments,
        "--json",
        "--out",
        "out",
    )
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed == json.loads((tmp_path / "out/comparison.json").read_text())
    held = printed["controllers"][0]
    assert [each is None for each in held["returns"]] == [False, True, False, False]
    assert (held["lost"], held["metrics"]) == (1, {"failed": 0})
    assert held["mean"] == pytest.approx(np.mean([each for each in held["returns"] if each]))
    assert printed["differences"][0]["episodes"] == 3
    assert "Lost episodes: 2." in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert list((tmp_path / "out/faults").iterdir())


def test_json_is_alone_on_standard_output(cli, tmp_path):
    (tmp_path / "loud.py").write_text("def act(observation):\n    print('hello')\n    return 0\n")
    done = cli("compare", "CartPole-v1", "loud.py:act", "--episodes", 2, "--json")
    assert len(json.loads(done.stdout)["controllers"][0]["returns"]) == 2
    assert "hello" in done.stderr


def test_the_table_keeps_names_as_they_are():
    table = str(simhitch.compare(Tank, {"[bold]mine[/x] :smile:": hold, "b": flood}, episodes=10))
    assert "[bold]mine[/x] :smile:" in table
    assert "10 of 10" in table and "better" in table


def test_an_earlier_folder_is_kept_unless_asked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        simhitch.compare(Tank, "random", out=tmp_path)
    simhitch.compare(Tank, "random", episodes=1, out=tmp_path, overwrite=True)
    names = {each.name for each in tmp_path.iterdir()}
    assert names == {"notes.txt", "comparison.json", "report.html"}


def test_overwriting_removes_only_our_own_faults_and_only_after_success(tmp_path):
    simhitch.compare(Tank, hold, episodes=1, crashes_above=0, workers=1, out=tmp_path)
    (tmp_path / "faults/2024.json").write_text("{}")

    def files():
        return {each.name: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}

    def intrude(observation):
        simhitch.compare(Tank, hold, episodes=1, out=tmp_path, overwrite=True)

    before = files()
    with pytest.raises(SimulatorError, match="another run is writing"):
        simhitch.compare(Tank, intrude, out=tmp_path, overwrite=True)
    assert files() == before and "0001.json" in before
    simhitch.compare(Tank, hold, episodes=1, out=tmp_path, overwrite=True)
    assert set(files()) == {"2024.json", "comparison.json", "report.html"}


def test_a_wrong_controller_is_refused_before_any_runs(tmp_path):
    calls = []
    with pytest.raises(InputError, match="did you mean 'random'"):
        simhitch.compare(Tank, calls.append, "randon", out=tmp_path / "out")
    assert not calls and not (tmp_path / "out").exists()


def test_an_error_names_the_controller():
    with pytest.raises(SimulatorError, match=r"'wild'.*'inflow' is nan.*seed"):
        simhitch.compare(Tank, {"fine": hold, "wild": lambda _: np.nan})


def test_scenes_span_the_first_episode_evenly():
    class Clocked(Wrapper):
        def scene(self, world):
            return {"age": self.inner.inner.members[world].model.age}

    class Endless(Tank):
        def terminated(self):
            return False

    with simhitch.make(Endless, worlds=2, horizon=501) as simulator:
        filmed = Filmed(Clocked(simulator), rolling=True)
        list(play(filmed, RandomController(simulator), Plan(0, range(3))))
    assert [scene["age"] for scene in filmed.scenes] == [*range(0, 501, 4), 501]
