import json
import subprocess
import sys

import pytest

import simhitch

TANK = """
import simhitch

class Tank(simhitch.Model):
    level = simhitch.observed(0, 2, unit="m")
    inflow = simhitch.control(0, 1)
    horizon, seed = 3, 0

    def start(self, rng): self.level = 1.0
    def advance(self, rng): print("advancing")
    def reward(self): return self.seed
"""


def test_the_public_names_need_no_extra():
    code = "import sys; from simhitch import *; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    extras = {"casadi", "fmpy", "grpc", "onnx", "pettingzoo", "pyarrow", "ray", "simpy", "torch"}
    assert not extras & set(done.stdout.split())


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "simhitch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "ray", "numba", "matplotlib"}


def test_set_goes_to_the_source_and_json_stands_alone(cli, tmp_path):
    (tmp_path / "tank.py").write_text(TANK)
    done = cli("compare", "tank.py", "random", "--episodes", 2, "--set", "seed=7", "--json")
    assert json.loads(done.stdout)["controllers"][0]["returns"] == [21, 21]


def test_show_describes_a_source_and_its_dataset_alike(cli, tmp_path):
    (tmp_path / "tank.py").write_text(TANK)
    assert (
        "steps       6" in cli("record", "tank.py", "random", "--out", "d", "--episodes", 2).stdout
    )
    source, dataset = (json.loads(cli("show", each, "--json").stdout) for each in ("tank.py", "d"))
    assert source["roles"] == dataset["roles"] and dataset["kind"] == "dataset"
    with pytest.raises(simhitch.InputError, match="d is a dataset, which cannot be stepped"):
        simhitch.train(tmp_path / "d", tmp_path / "run")


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("show reactr", "unknown source 'reactr'; did you mean 'reactor'?"),
        ("show flock --set boid=3", "unknown option 'boid'; did you mean 'boids'?"),
        ("show flock --set boids", "'boids' must be written NAME=VALUE"),
        ("compare reactor pdi", "unknown controller 'pdi'; did you mean 'pid'?"),
        ("export nothing.zip --out p.onnx", "there is no file or folder nothing.zip"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, line):
    done = cli(*arguments.split())
    assert (done.returncode, done.stderr) == (2, f"error: {line}\n")
