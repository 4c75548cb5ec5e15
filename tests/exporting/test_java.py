import os
import shutil
import subprocess

import numpy as np
import pytest

import simhitch
from simhitch import Real
from simhitch.contract import Role
from tests.exporting.cases import assert_agrees, cases, only
from tests.random_policies import random_policy

pytestmark = pytest.mark.skipif(not shutil.which("javac"), reason="needs javac")

QUICK = "-XX:TieredStopAtLevel=1"
DRIVER = """
import java.nio.file.*;
import java.util.*;

public class Driver {
    static double[] numbers(String text) {
        return Arrays.stream(text.split(" ")).mapToDouble(Double::parseDouble).toArray();
    }

    public static void main(String[] names) throws Exception {
        for (String name : names) {
            Class<?> kind = Class.forName(name);
            kind.getMethod("selfTest").invoke(null);
            Object policy = kind.getConstructor().newInstance();
            List<String> answers = new ArrayList<>();
            for (String line : Files.readAllLines(Paths.get(name + ".in"))) {
                String[] parts = line.split(";");
                double[] action = numbers(parts[1]);
                boolean[] allowed = new boolean[parts[3].length()];
                for (int i = 0; i < allowed.length; i++) allowed[i] = parts[3].charAt(i) == '1';
                if (parts[0].equals("reset")) kind.getMethod("reset").invoke(policy);
                if (parts[0].equals("applied"))
                    kind.getMethod("applied", double[].class).invoke(policy, action);
                if (parts[0].equals("take_over"))
                    kind.getMethod("takeOver", double[].class, int.class)
                        .invoke(policy, action, 10);
                String answer = "" + kind
                    .getMethod("step", double[].class, boolean[].class, double[].class)
                    .invoke(policy, numbers(parts[2]), allowed, action);
                for (double each : action) answer += " " + each;
                answers.add(answer);
            }
            Files.write(Paths.get(name + ".out"), answers);
        }
    }
}
"""


def words(numbers):
    return " ".join(map(str, numbers.tolist())).replace("nan", "NaN").replace("inf", "Infinity")


def test_it_agrees_with_python_over_whole_episodes_and_on_every_guard(case, tmp_path, monkeypatch):
    names = list(cases())
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")  # one run of javac, below, serves them all
        for name in names:
            path, on_fault, _, steps, _ = case(name)
            simhitch.export(path, tmp_path / f"{name}.java", on_fault=on_fault)
            lines = (
                f"{call};{words(given)};{words(readings)};{''.join(map(str, allowed * 1))}\n"
                for call, given, readings, allowed in steps
            )
            (tmp_path / f"{name}.in").write_text("".join(lines))
    (tmp_path / "Driver.java").write_text(DRIVER)
    javac = ["javac", f"-J{QUICK}", "--release", "8", "-Xlint:all,-options,-cast", "-Werror"]
    place = {"cwd": tmp_path, "check": True, "env": os.environ | {"LC_ALL": "C"}}
    subprocess.run([*javac, *tmp_path.glob("*.java")], **place)
    subprocess.run(["java", QUICK, "Driver", *names], **place)
    assert len(list(tmp_path.glob("*.class"))) == len(names) + 1
    for name in names:
        _, _, role, _, due = case(name)
        got = np.loadtxt(tmp_path / f"{name}.out")
        assert_agrees(role, due, (got[:, 0], got[:, 1:]))


def test_a_network_far_beyond_a_methods_64_kb_passes_its_self_test(tmp_path, capsys):
    role = Role({"x": Real(-1, 1, shape=(250,))}, {"u": Real(-1, 1)})
    source = simhitch.export(only(random_policy(role, hidden=100)), tmp_path / "Policy.java")
    assert "Self-test passed" in capsys.readouterr().out
    assert source.stat().st_size > 6 * 2**16
    assert list(tmp_path.iterdir()) == [source]
