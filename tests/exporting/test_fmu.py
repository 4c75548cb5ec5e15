import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import fmpy
import numpy as np
import pytest
from fmpy.validation import validate_fmu

import simhitch
from simhitch import Real
from simhitch.contract import Role, SampleTime
from simhitch.policy import Pid, PidLoop
from tests.exporting.cases import assert_agrees, in_python, only
from tests.exporting.compiled import STRICT

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

HEATER = Role({"T": Real(0, 99, unit="°C", setpoint=50)}, {"power": Real(0, 900, unit="W")})
LOOP = PidLoop("T", "power", gain=1, bias=0, integral_time=1)
INTEGRATOR = only(Pid(HEATER, {"power": 0}, [LOOP], None, SampleTime(1, "min")))


class Slave:
    """Either version of FMI, by the names of its variables."""

    def __init__(self, fmu, description):
        self.fmu, self.time = fmu, 0.0
        self.variables = {each.name: each for each in description.modelVariables}

    def __getitem__(self, name):
        variable = self.variables[name]
        return getattr(self.fmu, f"get{variable.type}")([variable.valueReference])[0]

    def __setitem__(self, name, value):
        variable = self.variables[name]
        value = float(value) if variable.type in ("Real", "Float64") else int(value)
        getattr(self.fmu, f"set{variable.type}")([variable.valueReference], [value])

    def step(self, length):
        self.fmu.doStep(self.time, length)
        self.time += length

    def begin(self):
        self.time = 0.0
        self.fmu.reset()
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()


@contextmanager
def running(path):
    assert validate_fmu(str(path)) == []
    description = fmpy.read_model_description(path)
    fmu = fmpy.instantiate_fmu(fmpy.extract(path, path.with_suffix("")), description)
    slave = Slave(fmu, description)
    slave.begin()
    yield slave
    fmu.terminate()
    fmu.freeInstance()


@pytest.fixture(scope="module", params=[2, 3])
def heater(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fmu") / "heater.fmu"
    return simhitch.export(INTEGRATOR, path, fmi=request.param)


@pytest.mark.parametrize(
    ("name", "fmi"), [("Held", None), ("Safe", 3), ("Backed", 3), ("Pooled", 2)]
)
def test_it_agrees_with_python_over_whole_episodes_and_on_every_guard(case, name, fmi, tmp_path):
    path, on_fault, role, steps, _ = case(name)
    out = simhitch.export(path, tmp_path / "policy.fmu", on_fault=on_fault, fmi=fmi)
    assert fmpy.read_model_description(out).fmiVersion == f"{fmi or 2}.0"
    statuses, actions, followed = [], [], []
    with running(out) as slave:
        names, dt = list(slave.variables), slave["sample_time"]
        sizes = len(steps[0].readings), len(steps[0].given), 1, len(steps[0].allowed)
        inputs, outputs, (status,), masks, applied = np.split(names, np.cumsum(sizes))

        def write(names, values):
            """An Integer can hold no NaN and no fraction, so that is what Python gets too."""
            for name, value in zip(names, values, strict=False):
                is_real = slave.variables[name].type in ("Real", "Float64")
                slave[name] = value if is_real else np.nan_to_num(value, nan=-99, posinf=99)
            return np.float32([slave[name] for name in names[: len(values)]])

        for step in steps:
            if step.call == "reset":
                slave.begin()
            given = write(applied, step.given)
            if step.call == "take_over":
                slave["manual"] = True
                slave.step(dt)
                assert [slave[each] for each in outputs] == pytest.approx(given)
            slave["manual"] = False
            slave["use_applied"] = step.call == "applied" and np.isfinite(given).all()
            followed.append(step._replace(given=given, readings=write(inputs, step.readings)))
            write(masks, step.allowed)
            slave.step(dt)
            statuses.append(slave[status])
            actions.append([slave[each] for each in outputs])
    due = in_python(simhitch.load_policy(path, on_fault=on_fault), followed)
    assert_agrees(role, due, (statuses, np.array(actions)))
    assert len(set(statuses)) > 3
    if name == "Safe":
        assert slave.variables["température"].unit == "°C" and "action.class[1]" in outputs
        assert slave.variables["status"].causality == "input" and "*/" in inputs


@pytest.mark.parametrize("length", [6, 60, 180])
def test_it_decides_once_in_each_sample_time_whatever_the_communication_step(heater, length):
    signal = np.array([(0, 40.0), (900, 40.0)], [("time", float), ("T", float)])
    result = fmpy.simulate_fmu(str(heater), stop_time=900, output_interval=length, input=signal)
    assert result["power"][-1] == 10 + 15 * 10


def test_at_a_sample_it_answers_at_once_and_between_samples_it_holds(heater):
    with running(heater) as slave:
        answers = []
        for reading in (45, 40, 40):
            slave["T"] = reading
            answers.append(slave["power"])
        slave.step(30)
        slave["T"] = 0
        assert [*answers, slave["power"]] == [10, 20, 20, 20]


def test_its_state_can_be_saved_and_restored(heater):
    with running(heater) as slave:
        slave["T"] = 40
        methods = {name.lower(): getattr(slave.fmu, name) for name in dir(slave.fmu)}
        saved = methods["serializefmustate"](methods["getfmustate"]())
        slave.step(600)
        methods["setfmustate"](methods["deserializefmustate"](saved))
        slave.time = 0
        slave.step(60)
        assert slave["power"] == 20


def test_its_sources_compile_without_a_warning(heater, tmp_path):
    zipfile.ZipFile(heater).extractall(tmp_path)
    headers = f"-I{fmpy.__path__[0]}/c-code"
    subprocess.run([*STRICT, "-fsyntax-only", headers, *tmp_path.glob("sources/*.c")], check=True)


def test_with_no_compiler_it_holds_its_sources_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    out = simhitch.export(INTEGRATOR, tmp_path / "policy.fmu")
    assert "sources but no binary: found no C compiler" in capsys.readouterr().out
    assert validate_fmu(str(out)) == [] and fmpy.supported_platforms(out) == ["c-code"]
