import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import simhitch
from benchmarks.plants import servo
from simhitch import InputError, Real, Set
from simhitch.contract import Role
from simhitch.exporting.codegen import tables
from simhitch.policy import Pid, Policy, Status
from tests.envs import Nested
from tests.exporting.cases import TANK, assert_agrees, cases, only
from tests.exporting.compiled import STRICT, Compiled
from tests.many_agents import Shifts
from tests.random_policies import random_policy

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
SERVO = Path(__file__).parents[1] / "formats" / "v2" / "servo.safetensors"
PLAIN = Role({"x": Real(-1, 1)}, {"u": Real(-1, 1)})


def policy_for(source, memory=False):
    roles = simhitch.make(source).spec.roles
    return Policy({name: random_policy(role, memory) for name, role in roles.items()})


@pytest.mark.parametrize("name", cases())
def test_it_agrees_with_python_over_whole_episodes_and_on_every_guard(case, name, tmp_path, capsys):
    path, on_fault, role, steps, due = case(name)
    source = simhitch.export(path, tmp_path / "policy.c", on_fault=on_fault)
    assert "Self-test passed" in capsys.readouterr().out
    assert_agrees(role, due, Compiled(source, due[1].shape[1]).follow(steps))
    found = np.bitwise_or.reduce(due[0])
    assert found == Status.FAULT | (Status.UNFAMILIAR if name in ("Held", "Backed") else 0)


def test_in_closed_loop_it_gets_the_return_of_the_policy(tmp_path):
    def returned(controller):
        env, total, done = servo.Env(), 0.0, False
        observation, _ = env.reset(seed=0)
        while not done:
            observation, reward, _, done, _ = env.step(controller(observation))
            total += reward
        return total

    policy = simhitch.load_policy(SERVO)
    compiled = Compiled(simhitch.export(policy, tmp_path / "servo.c"), 1, "-O2")
    due = returned(policy)
    assert returned(compiled) == pytest.approx(due, rel=1e-6)
    assert due > 1.5 * returned(servo.Reference())


def test_the_command_proves_it_on_real_episodes(tmp_path, cli):
    printed = cli("export", SERVO, "--out", "policy.c", "--on-fault", "action=[-2.5]").stdout
    assert "(400 from real episodes). The largest difference is" in printed
    compiled = Compiled(tmp_path / "policy.c", 1)
    readings = np.float32([0, 301])
    assert compiled(readings) == -2.5
    assert [compiled.call("check", readings, at) for at in (0, 1)] == [0, Status.OUT_OF_RANGE]


def test_it_needs_only_math_and_has_no_state_of_its_own(tmp_path):
    source = simhitch.export(cases()["Held"][0], tmp_path / "my tank-2.c")
    both = source.read_text() + source.with_suffix(".h").read_text()
    assert re.findall(r"#include (.*)", both) == ['"my tank-2.h"', "<math.h>"]
    for flags in (
        ["-O2", "-Wshadow"],
        ["-DMY_TANK_2_SINGLE_PRECISION", "-DMY_TANK_2_NO_SELF_TEST"],
    ):
        subprocess.run([*STRICT, *flags, "-c", source, "-o", tmp_path / "o"], check=True)
        listed = subprocess.check_output(["nm", tmp_path / "o"], text=True).splitlines()
        symbols = [each.split()[-2:] for each in listed]
        assert {kind for kind, _ in symbols} <= set("TtrU")
        assert {name for kind, name in symbols if kind == "U"} <= {"tanh", "tanhf", "rint", "rintf"}
        assert all(name.startswith("my_tank_2_") for kind, name in symbols if kind == "T")
    for fact in ("sample time: 1 s", "[4] T: 273 to 373 K", "0 to 20 cm; in training 8 to 12"):
        assert fact in both
    assert "MY_TANK_2_OBSERVATION_FLOW = 2," in both


def test_the_self_test_fails_on_a_target_that_computes_otherwise(tmp_path):
    source = simhitch.export(only(random_policy(PLAIN, memory=True)), tmp_path / "policy.c")
    assert Compiled(source, 1, "-DPOLICY_SINGLE_PRECISION").call("self_test", None) == 0
    for flags in (["-ffinite-math-only", "-O1"], ["-Dtanh=atan", "-fno-builtin", "-w"]):
        assert Compiled(source, 1, *flags).call("self_test", None) > 0


def test_code_that_fails_its_self_test_is_not_written(tmp_path, monkeypatch):
    right = tables._layer_tables

    def wrong(*arguments):
        return [each._replace(values=each.values * 1.001) for each in right(*arguments)]

    monkeypatch.setattr(tables, "_layer_tables", wrong)
    with pytest.raises(simhitch.SimhitchError, match="fails its self-test"):
        simhitch.export(only(random_policy(PLAIN)), tmp_path / "policy.c")
    assert not list(tmp_path.iterdir())


def test_a_role_is_chosen_and_a_source_gives_episodes(tmp_path, capsys):
    policy = policy_for(Shifts)
    with pytest.raises(InputError, match="which role.*cook, guard"):
        simhitch.export(policy, tmp_path / "policy.c")
    source = simhitch.export(policy, tmp_path / "policy.c", role="guard", source=Shifts)
    assert "80 from real episodes" in capsys.readouterr().out
    assert Compiled(source, 2)([3]) == pytest.approx(policy([3], role="guard"), abs=1e-4)


def test_real_episodes_that_leave_the_declared_range_are_warned_of(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    narrow = Role(
        {"observation": Real(-0.01, 0.01, shape=(2,))}, {"action": Real(-60, 60, shape=(1,))}
    )
    simhitch.export(only(random_policy(narrow)), tmp_path / "policy.c", source=servo.Env)
    printed = capsys.readouterr().out
    assert re.search(
        "takes 400 of 400 steps .* 'observation' is .* at .0., outside its declared range", printed
    )
    assert "not run: found no C compiler" in printed and (tmp_path / "policy.h").exists()


@pytest.mark.parametrize(
    "policy",
    [
        random_policy(Role({"x": Real()}, {"u": Real()}), activation="leaky_relu"),
        random_policy(Role({"s": Set({"x": Real()}, 2)}, PLAIN.action), memory=True),
        Pid(TANK, {"valve": 1, "heat": [0, 0], "fans": 2, "mode": 3}),
    ],
    ids=["unbounded", "a Set alone", "constant"],
)
def test_the_least_policies_compile_without_a_warning(policy, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        source = simhitch.export(only(policy), tmp_path / "policy.c")
    assert Compiled(source, 1).call("self_test", None) == 0


@pytest.mark.parametrize("suffix", ["c", "java", "fmu"])
def test_an_image_is_refused_by_name(tmp_path, suffix):
    with pytest.raises(InputError, match="'.*' is an image"):
        simhitch.export(policy_for(Nested), tmp_path / f"Policy.{suffix}")
    assert not list(tmp_path.iterdir())


def test_a_header_that_is_there_is_not_overwritten(tmp_path):
    (tmp_path / "policy.h").write_text("mine")
    with pytest.raises(InputError, match=r"policy\.h exists"):
        simhitch.export(only(random_policy(PLAIN)), tmp_path / "policy.c")


@pytest.mark.parametrize(
    ("name", "keywords", "complaint"),
    [
        ("p.c", {"on_fault": "holt"}, "can 'hold'.*no file or folder holt"),
        ("p.c", {"on_fault": lambda observation: 0}, "Python function cannot be exported"),
        ("p.c", {"fmi": 3}, "for an FMU"),
        ("p.fmu", {"fmi": 1}, "2 or 3"),
        ("p.safetensors", {"on_fault": "hold"}, "for C, Java and FMUs"),
        ('p".c', {}, "cannot include"),
        ("class.java", {}, "cannot be called 'class'"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, name, keywords, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.export(only(random_policy(PLAIN)), tmp_path / name, **keywords)
    assert not list(tmp_path.iterdir())
