"""Each way in which a simulator can misbehave: none blocks, leaks or passes a bad value on."""

import json
import re
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import simhitch
from simhitch import SimulatorError
from tests.envs import Counter, Nested, Unreliable
from tests.many_agents import Shifts

FAULTS = {
    "raise": "RuntimeError: the pole snapped",
    "segfault": "SIGSEGV",
    "exit": "exit.* 3",
    "hang": "did not return within 1 s",
    "nan observation": "'observation' is nan",
    "nan reward": "'reward' is nan",
    "long": r"has shape \(5,\)",
    "short": r"has shape \(1,\)",
}
PARENT = """
import sys, time, numpy, simhitch
from tests.envs import Unreliable
envs = simhitch.to_vector(Unreliable, worlds=2, workers=2, how="hang")
envs.reset(seed=49)
for _ in range(2):
    envs.step(numpy.zeros(2, int))
print("ready", flush=True)
envs.step(numpy.zeros(2, int)) if sys.argv[1] == "hung" else time.sleep(3600)
"""


def returns(source, **keywords):
    return simhitch.compare(source, "random", episodes=6, **keywords).controllers[0].returns


@pytest.mark.parametrize("how", FAULTS)
def test_only_the_faulty_episode_is_lost(how, tmp_path, caplog):
    before = set(psutil.Process().children(recursive=True))
    options = {"worlds": 4, "normalize": False, "how": how}
    envs = simhitch.to_vector(Unreliable, workers=2, timeout=1, faults=tmp_path, **options)
    sound = simhitch.to_vector(Unreliable, **options | {"how": "never"})
    np.testing.assert_array_equal(envs.reset(seed=49)[0], sound.reset(seed=49)[0])
    for step in range(1, 6):
        observation, reward, terminated, truncated, info = envs.step(np.full(4, step % 2))
        due = sound.step(np.full(4, step % 2))[0]
        np.testing.assert_array_equal(observation[[0, 2, 3]], due[[0, 2, 3]])
        assert np.isfinite(observation).all() and not terminated.any()
        if step == 3:
            assert info["lost"].tolist() == truncated.tolist() == [False, True, False, False]
            assert reward.tolist() == [1, 0, 1, 1]
    envs.close()
    assert set(psutil.Process().children(recursive=True)) <= before
    fault = json.loads((tmp_path / "0001.json").read_bytes())
    (episode,) = fault["episodes"]
    assert (episode["seed"], episode["step"], len(episode["actions"])) == (50, 3, 3)
    assert re.search(FAULTS[how], fault["cause"])
    assert how not in ("raise", "hang", "segfault") or "envs.py" in fault["traceback"]
    assert "simhitch replay" in caplog.text


@pytest.mark.parametrize("state", ["idle", "hung"])
def test_nothing_outlives_a_killed_parent(state, pytestconfig):
    command = [sys.executable, "-c", PARENT, state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as parent:
        assert parent.stdout.readline().strip() == b"ready"
        family = psutil.Process(parent.pid).children(recursive=True)
        time.sleep(0.3)
        parent.kill()
    _, left = psutil.wait_procs(family, timeout=30)
    assert len(family) >= 2 and not [each for each in left if each.status() != psutil.STATUS_ZOMBIE]


def test_close_returns_although_the_simulators_own_does_not():
    class Clinging(Counter):
        def close(self):
            time.sleep(3600)

    closing = threading.Thread(target=simhitch.make(Clinging, workers=1).close)
    closing.start()
    closing.join(60)
    assert not closing.is_alive()


@pytest.mark.filterwarnings("ignore::simhitch.MendWarning")
def test_results_do_not_depend_on_the_workers_even_with_global_generators():
    class Unpicklable(Counter):
        def __init__(self):
            self.lock = threading.Lock()

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, np.random.normal(), *rest

    for source in (Unpicklable, Nested, Shifts, "reactor"):
        alone = returns(source).tolist()
        assert returns(source, workers=3).tolist() == alone
    assert len(set(returns(Unpicklable))) == 6


def test_repeated_failure_stops_with_the_cause():
    with pytest.raises(SimulatorError, match="times in a row.*the pole snapped"):
        simhitch.compare(Unreliable, "random", episodes=50, worlds=1, workers=1, every=1)


def test_the_command_counts_lost_episodes_and_one_command_replays_them(
    cli, tmp_path, monkeypatch, pytestconfig
):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    command = "compare tests.envs:Unreliable random --workers 1 --set every=10 --out out --json"
    (result,) = json.loads(cli(*command.split()).stdout)["controllers"]
    assert result["lost"] == result["returns"].count(None) > 0
    again = cli("replay", "out/faults/0001.json")
    assert again.returncode == 1 and 'raise RuntimeError("the pole snapped")' in again.stderr
    assert cli("replay", "out/faults/0001.json", "--set", "how=never").returncode == 0


def test_nothing_of_a_lost_episode_reaches_a_dataset(tmp_path):
    options = {"workers": 1, "how": "nan observation", "every": 5}
    dataset = simhitch.record(Unreliable, "random", tmp_path, episodes=20, **options)
    lost, columns = dataset.episodes["episode"][dataset.episodes["lost"]], dataset.columns()
    assert len(lost) and not np.isin(columns["episode"], lost).any()


def test_a_crash_in_a_vector_step_costs_the_other_lanes_nothing():
    def story(every, workers):
        envs = simhitch.to_vector(Unreliable, worlds=4, workers=workers, how="exit", every=every)
        envs.reset(seed=1001)
        steps = [envs.step(np.ones(4, int)) for _ in range(24)]
        envs.close()
        return np.array([each[0] for each in steps]), [each[4].get("lost") for each in steps]

    (calm, _), (shaken, losses) = story(10**12, 0), story(1002, 2)
    assert losses[2].tolist() == [False, True, False, False]
    assert (calm[:, [0, 2, 3]] == shaken[:, [0, 2, 3]]).all()
