import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import simhitch
from simhitch import InputError, control, observed
from simhitch.execution.runtime import Runtime
from simhitch.sources.references import edited, fingerprint
from simhitch.sources.source import Source, split_keywords

NEWER = ("minutes", "seeds", "against", "sweep", "vary", "episode")


class Named(CartPoleEnv):
    def __init__(self, options=None, minutes=0, seed=0, lambda_=0):
        super().__init__()


class Heir(Named):
    def __init__(self, **keywords):
        super().__init__(**keywords)


class Configured(CartPoleEnv):
    def __init__(self, config):
        super().__init__()
        self.minutes = config.get("minutes")


class Shop(simhitch.Model):
    stock = observed(0, 9)
    seeds = observed(0, 9)
    order = control(0, 1)
    horizon, minutes, queue = 3, 0, ()

    def start(self, rng):
        self.stock, self.seeds = self.queue[0].pop() if self.queue else self.minutes, 0

    def advance(self, rng):
        pass

    def reward(self):
        return 0


def stocks(simulator):
    worlds = np.arange(simulator.worlds)
    return simulator.reset(worlds, worlds).rows["agent"].observation["stock"].tolist()


def test_options_says_outright_what_is_for_the_source():
    assert stocks(simhitch.make(Shop, options={"minutes": 4})) == [4]
    assert Source.of(Shop, {"workers": 2, "seed_": 1}).options == {"workers": 2, "seed_": 1}
    with pytest.raises(InputError, match="minutes is given twice"):
        simhitch.make(Shop, minutes=1, options={"minutes": 2})
    with pytest.raises(InputError, match="options must map names to values"):
        simhitch.make(Shop, options=[1])


def test_a_source_keeps_the_names_that_it_had_in_the_first_release():
    given = Source.of(Named, {"a": 1}, {"seed_": 2, "lambda_": 3})
    assert given.options == {"options": {"a": 1}, "seed": 2, "lambda_": 3}


@pytest.mark.parametrize("source", [Named, Heir, Configured, Shop, "Minutes-v0", "task.toml"])
def test_a_newer_keyword_goes_to_a_source_that_has_it(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = gymnasium.envs.registration.EnvSpec("Minutes-v0", Named)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    Path("task.toml").write_text('source = "Minutes-v0"')
    given, own = split_keywords(source, None, {}, **dict.fromkeys(NEWER, 5))
    assert given.options == {"minutes": 5}
    assert own == dict.fromkeys(NEWER, 5) | {"minutes": None}


def test_a_newer_keyword_is_the_jobs_once_the_sources_is_said_outright():
    for source, options in [(Shop, {"minutes": 1}), (Source(Shop, {"minutes": 1}), None)]:
        given, own = split_keywords(source, options, {}, minutes=5)
        assert (given.options, own) == ({"minutes": 1}, {"minutes": 5})


def test_each_world_has_its_own_copy_of_a_list():
    queue = [[1, 2, 3]]
    assert stocks(simhitch.make(Shop, worlds=3, queue=queue)) == [3, 3, 3]
    assert queue == [[1, 2, 3]]


def test_stored_options_come_back_as_they_were():
    options = {
        "prices": {"sale": 7.0, 3: (1, [2]), "dict": {"tuple": None}},
        "limit": -np.inf,
        "file": Path("a.csv"),
        "kinds": {"a"},
        "gains": np.float32([[1, np.inf]]),
    }
    stored = json.loads(json.dumps(Source(Shop, options).to_json(), allow_nan=False))
    assert repr(Source(Shop).restored(stored).options) == repr(options)
    assert Source(Shop, {"limit": 2}).restored(stored).options["limit"] == 2


def test_an_option_that_cannot_be_stored_must_be_given_again():
    stored = Source(Shop, {"rules": [len], "minutes": 3}).to_json()
    with pytest.raises(InputError, match="option rules had a value that a file cannot hold"):
        Source(Shop).restored(stored)
    assert Source(Shop, {"rules": 1}).restored(stored).options == {"rules": 1, "minutes": 3}


def test_a_runtime_is_as_it_was_unless_it_is_given_again():
    stored = json.loads(json.dumps(Runtime(8, 2, 1.5, faults="here").to_json()))
    assert Runtime.from_json(stored, worlds=None, workers=0) == Runtime(8, 0, 1.5)


def test_an_edit_of_any_file_behind_a_task_is_seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = 'source = "plant:Env"\nreward = "pay.py:pay"\n[options]\ndemand = "demand.csv"\n'
    files = {"task.toml": task, "plant.py": "", "demand.csv": "", "other.py": ""}
    for name, text in (files | {"pay.py": "def pay(x): return x\n"}).items():
        Path(name).write_text(text)
    for name in [*files, "pay.py"]:
        before = fingerprint("task.toml")
        Path(name).write_text(Path(name).read_text() + "# more\n")
        assert edited(before, fingerprint("task.toml")) == [name] * (name != "other.py")


def test_a_source_takes_its_gymnasium_id_to_another_process():
    gymnasium.register("OnlyHere-v0", Named)
    sent = pickle.dumps(Source("OnlyHere-v0"))
    del gymnasium.registry["OnlyHere-v0"]
    assert pickle.loads(sent) == Source("OnlyHere-v0")
    assert gymnasium.registry.pop("OnlyHere-v0").entry_point is Named


def test_recording_resumes_with_the_stored_options_but_not_after_an_edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("task.toml").write_text('source = "Pendulum-v1"\nhorizon = 2\n')
    simhitch.record("task.toml", "random", "data", episodes=2, g=3.0)
    resumed = simhitch.record("task.toml", "random", "data", episodes=2, resume=True)
    assert resumed.about["options"] == {"g": 3.0}
    Path("task.toml").write_text('source = "Pendulum-v1"\nhorizon = 3\n')
    with pytest.raises(InputError, match="task.toml has been edited"):
        simhitch.record("task.toml", "random", "data", episodes=2, resume=True)
