import shutil
from pathlib import Path

import pytest

import simhitch
from simhitch import InputError
from simhitch.tasks.draft import draft_task

FIXTURES = Path(__file__).parents[1] / "formats" / "v1"


@pytest.fixture
def write(tmp_path):
    shutil.copy(FIXTURES / "task_tank.py", tmp_path)

    def write(text, encoding="utf-8"):
        path = tmp_path / "task.toml"
        path.write_text(f'source = "task_tank.py:Tank"\n{text}\n', encoding)
        return path

    return write


def play(task, inflow=0.0):
    env = simhitch.to_gymnasium(task, normalize=False)
    env.reset(seed=0)
    return [env.step([inflow, 1, 0])[1:4] for _ in range(2)]


@pytest.mark.parametrize(
    ("reward", "function", "first"),
    [
        ("level", "", 1.25),
        ("-level", "", -1.25),
        ("r.py:f", "def f(level, inflow): return level * inflow", 0.3125),
        ("r.py:f", "def f(fields): return fields.level + fields['time']", 2.25),
        ("r.py:f", "def f(level, previous): return level - previous.level", 0.25),
    ],
)
def test_the_ways_to_give_a_reward(write, tmp_path, reward, function, first):
    (tmp_path / "r.py").write_text(function)
    task = write(f'reward = "{reward}"\nhorizon = 2')
    (one, *_), (_, terminated, truncated) = play(task, 0.25)
    assert (one, terminated, truncated) == (first, False, True)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(write):
    clean = play(write('reward = "level"\nhorizon = 2'))
    assert play(write('reward = "level"\r\nhorizon = 2\r', "utf-8-sig")) == clean


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("horizont = 3", "did you mean 'horizon'"),
        ("horizon = 2.5", "whole number"),
        ("version = 2", "format version 2.*upgrade"),
        ('reward = "levl"', "did you mean 'level'"),
        ('reward = "TODO"', 'replace each "TODO" first: reward'),
        ("reward = level", "not valid TOML.*line 2"),
        ("[observation]\nlevl = {}", "did you mean 'level'"),
        ("[observation]\nlevel = { low = 3, high = 2 }", "level: low.*must not exceed"),
        ("[observation]\nlevel = { shape = [2] }", r"its shape is \[\]"),
        ("[action]\ninflow = {}", "leaves out 'pump'"),
        ("[action]\ninflow = {}\nheater = 0\npump = 2.7", "pump: it is 2.7.*whole number"),
        ("[start]\nlevel = nan", "level: it is nan"),
    ],
)
def test_a_mistake_is_named_with_its_file(write, text, complaint):
    with pytest.raises(InputError, match=rf"task\.toml: .*{complaint}"):
        simhitch.make(write(text))


def test_a_draft_is_its_source_unchanged_and_overwrites_nothing(tmp_path):
    assert draft_task("reactor", tmp_path / "task.toml", {"rules": "smpl"}) == []
    drafted = simhitch.compare(tmp_path / "task.toml", "pid", episodes=3)
    direct = simhitch.compare("reactor", "pid", episodes=3, rules="smpl")
    assert drafted["pid"].returns.tolist() == direct["pid"].returns.tolist()
    with pytest.raises(InputError, match="exists"):
        draft_task("flock", tmp_path / "task.toml", {})
