"""On real FMUs, built with PythonFMU."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import InputError, Real, SimulatorError

EXAMPLE = Path(__file__).parents[3] / "examples" / "fmu"
VALVE = """
import os, signal, time
from pythonfmu3 import Float64, Fmi3Causality as Causality, Fmi3Slave, Fmi3StepResult, Unit

class Valve(Fmi3Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.time = self.opening = self.volume = 0.0
        self.register_units([Unit(name="m3", m=3)])
        self.register_variable(Float64("time", causality=Causality.independent))
        self.register_variable(Float64("opening", causality=Causality.input))
        self.register_variable(Float64("volume", causality=Causality.output, unit="m3"))

    def do_step(self, now, seconds):
        if self.opening == -1:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.opening == -2:
            time.sleep(3600)
        self.volume += self.opening * seconds
        return Fmi3StepResult(terminateSimulation=self.volume > 10)
"""
PUMP = """
from types import SimpleNamespace
from pythonfmu import Fmi2Causality as Causality, Fmi2Slave, Real

class Pump(Fmi2Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.valve = self.flow = 0.0
        self.pump = SimpleNamespace(rate=0.0, signal=0.0)
        for name in ("valve", "pump.rate", "pump.signal"):
            self.register_variable(Real(name, causality=Causality.input))
        self.register_variable(Real("flow", causality=Causality.output))

    def do_step(self, now, seconds):
        self.flow = self.valve * self.pump.rate + self.pump.signal
        return True
"""


def build(package, script):
    command = [sys.executable, "-m", package, "build", "-f", script.name]
    subprocess.run(command, cwd=script.parent, check=True, capture_output=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("fmu"), dirs_exist_ok=True)
    (folder / "valve.py").write_text(VALVE)
    build("pythonfmu", folder / "room.py")
    build("pythonfmu3", folder / "valve.py")
    return folder


@pytest.fixture
def valve(folder):
    task = folder / "valve.toml"
    task.write_text('source = "Valve.fmu"\nreward = "volume"\noptions = { step_size = 2 }')
    with simhitch.to_gymnasium(task, normalize=False, deadline=2) as env:
        env.reset(seed=0)
        yield env


def test_fmi_2_follows_its_equation_from_a_fixed_start(folder):
    with simhitch.to_gymnasium(folder / "task.toml", normalize=False) as env:
        seen, _ = env.reset(options={"start": {"initial": 20, "outside": 0}})
        assert seen.tolist() == [20, 0]
        seen, _, _, _, info = env.step(np.float32([5000]))
    assert seen[0] == pytest.approx(20 + 120 * (5000 - 2000) / 300_000)
    assert info["energy"] == pytest.approx(120 * 5000 / 3.6e6)


@pytest.mark.parametrize("others", ["", "pump.signal = 1"])
def test_a_variable_with_a_dot_is_held_without_quotes(tmp_path, others):
    (tmp_path / "pump.py").write_text(PUMP)
    build("pythonfmu", tmp_path / "pump.py")
    (task := tmp_path / "task.toml").write_text(
        'source = "Pump.fmu"\nreward = "flow"\nhorizon = 2\noptions = { step_size = 1 }\n'
        f"[action]\nvalve = {{ low = 0, high = 1 }}\npump.rate = 2\n{others}"
    )
    with simhitch.to_gymnasium(task, normalize=False) as env:
        env.reset(seed=0)
        assert env.step(np.float32([0.5]))[1] == 1 + bool(others)


def test_it_keeps_the_contract_and_stops_at_the_default_time(folder):
    simhitch.assert_conforms(folder / "task.toml", worlds=2)
    assert (
        simhitch.compare(folder / "task.toml", lambda _: 0, episodes=1).controllers[0].steps == 60
    )


def test_a_policy_trains(folder, tmp_path):
    run = simhitch.train(
        folder / "task.toml", tmp_path, steps=6000, worlds=2, episodes=30, settings={"twin": False}
    )
    assert run.comparison.difference("policy", "random").verdict == "better"


def test_fmi_3_gives_units_and_can_end_itself(folder, valve):
    with simhitch.make(folder / "Valve.fmu", step_size=2) as simulator:
        assert simulator.spec.roles["agent"].observation == {"volume": Real(unit="m3")}
    assert [valve.step([3])[1:3] for _ in range(2)] == [(6, False), (12, True)]


@pytest.mark.parametrize(("opening", "complaint"), [(-1, "crashed"), (-2, "not finished.*2 s")])
def test_a_crash_or_a_hang_is_an_error_and_a_reset_recovers(valve, opening, complaint):
    with pytest.raises(SimulatorError, match=complaint):
        valve.step([opening])
    valve.reset()
    assert valve.step([1])[1] == 2


def test_init_marks_what_the_model_cannot_say(folder, cli, tmp_path):
    assert (
        "reward\n  action.power.low\n  action.power.high" in cli("init", folder / "Room.fmu").stdout
    )
    assert "temperature = {}" in (tmp_path / "task.toml").read_text()


def test_what_cannot_run_is_refused(folder, tmp_path):
    (tmp_path / "text.fmu").write_text("not a zip")
    with pytest.raises(InputError, match="cannot be read as an FMU"):
        simhitch.make(tmp_path / "text.fmu")
    with pytest.raises(InputError, match="no reward of its own"):
        simhitch.train(folder / "Room.fmu", tmp_path / "run", check=False)
