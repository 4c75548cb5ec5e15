import os
import sys
import threading
import time
import types

import numpy as np
import pytest

import simhitch
from simhitch import SimulatorError
from simhitch.execution import choosing
from simhitch.execution.choosing import choose_workers
from simhitch.execution.resolve import open_simulator
from simhitch.execution.runtime import Runtime
from simhitch.randomness import global_generators
from simhitch.sources.source import Source
from tests.envs import Counter

pytestmark = pytest.mark.filterwarnings("ignore::simhitch.MendWarning")


class Slow(Counter):
    """Its luck comes late, from a global generator. Each process that steps it leaves a file."""

    gain = 1.0

    def __init__(self, folder=None, fails=None):
        self.folder, self.fails = folder, fails

    def reset(self, *, seed=None, options=None):
        self.seed, self.steps = seed, 0
        if self.folder:
            (self.folder / str(os.getpid())).touch()
        return super().reset(seed=seed)

    def step(self, action):
        time.sleep(0.001)
        self.steps += 1
        if self.seed == self.fails:
            raise RuntimeError("the solver diverged")
        reward = self.gain * (np.random.normal() if self.steps > 2 else 1.0)
        return self.observation_space.low.copy(), reward, False, self.steps == 4, {}


@pytest.fixture(autouse=True)
def two_cores_and_any_gain(monkeypatch):
    monkeypatch.setattr(choosing, "cores", lambda: 2)
    monkeypatch.setattr(choosing, "_WORK_FOR_ONE", 1e-9)


def chosen(source, runtime=None, **options):
    return choose_workers(Source(source, options), runtime or Runtime()).chosen_workers


def test_a_slow_simulator_is_spread_over_the_cores_with_the_same_result(tmp_path):
    here = simhitch.compare(Slow, "random", episodes=6, folder=tmp_path, workers=0)
    assert len(list(tmp_path.iterdir())) == 1
    spread = simhitch.compare(Slow, "random", episodes=6, folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4  # with the one that was tried first
    assert spread.to_json() == here.to_json()


def test_a_fault_in_a_chosen_worker_raises_as_it_does_here():
    def outcome(runtime):
        with open_simulator(Source(Slow, {"fails": 7}), runtime) as simulator:
            worlds, action = np.arange(4), {"action": np.zeros(4, int)}
            answer = {"agent": simhitch.contract.Actions(worlds, 0 * worlds, action)}
            simulator.reset(worlds, worlds + 5)
            with pytest.raises(SimulatorError, match="diverged.*world 2, step 1; seed 7") as raised:
                simulator.step(answer)
            simulator.reset(worlds, worlds)  # as a search does, to go on with other numbers
            return str(raised.value), simulator.step(answer).state.tolist()

    assert outcome(Runtime(4, chosen_workers=2)) == outcome(Runtime(4))


def test_a_late_draw_of_a_slow_simulator_depends_on_the_episode_alone(monkeypatch):
    monkeypatch.setattr(global_generators, "_WATCHED_CALLS", 3)
    monkeypatch.setattr(global_generators, "_SLOW_CALL", 0)
    envs = simhitch.to_vector(Slow, worlds=2)
    envs.reset(seed=[1, 1])
    one, other = [envs.step([0, 0])[1] for _ in range(3)][-1]
    assert one == other != 1


def test_what_is_quick_or_brief_or_must_not_be_copied_stays_here(monkeypatch):
    monkeypatch.setattr(choosing, "_repeats_in_a_worker", lambda *_: True)
    assert chosen(Slow) == chosen(Slow, Runtime(8)) == 2
    assert not chosen(Slow, Runtime(1)) and not chosen(Slow, Runtime(timeout=5))
    assert not chosen(Slow()) and not chosen(Slow, fails=threading.Lock())
    assert not chosen(Slow, fails=0) and not chosen("reactor")
    assert not chosen("absent.fmu") and not chosen("dm_env_rpc://127.0.0.1:1")
    with monkeypatch.context() as patch:
        patch.setattr(choosing, "_SLOW_STEP", 60)
        assert not chosen(Slow)
    with monkeypatch.context() as patch:
        patch.setattr(choosing, "_WORK_FOR_ONE", 1e9)
        assert not choose_workers(Source(Slow), Runtime(), episodes=6).chosen_workers
    monkeypatch.setitem(sys.modules, "matlab", types.ModuleType("matlab"))
    assert not chosen(Slow)


def test_a_task_file_goes_by_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "_repeats_in_a_worker", lambda *_: True)
    (task := tmp_path / "task.toml").write_text(f'source = "{__name__}:Slow"')
    assert chosen(str(task)) == 2
    (tmp_path / "model.fmu").touch()
    task.write_text('source = "model.fmu"')
    monkeypatch.setattr(choosing, "open_simulator", None)
    assert not chosen(str(task))


def test_so_does_what_a_worker_cannot_receive_or_would_run_otherwise(monkeypatch):
    lock = threading.Lock()
    assert not chosen(lambda: lock and Slow())
    monkeypatch.setattr(Slow, "gain", 2.0)  # which a worker's own import of this file lacks
    assert not chosen(Slow)
