"""On small FMUs in C, which do what the standard allows and what exporters are known to do."""

import shutil
import subprocess
import zipfile

import pytest

import simhitch
from simhitch import InputError, Integer, MendWarning
from simhitch.contract import TRUNCATED, Actions
from tests.driving import reset, step

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

# Only the functions that are called. Like EnergyPlus, it keeps a file in the working folder, has
# no fmi2Reset, takes inputs as 0 until they are set, and refuses a step past the stop time.
FMI_2 = r"""
#include <stdio.h>
#include <string.h>
static double v[9];
void *fmi2Instantiate() { memset(v, 0, sizeof v); return v; }
void fmi2FreeInstance() {}
int fmi2Terminate() { return 0; }
int fmi2EnterInitializationMode() { return 0; }
int fmi2SetupExperiment(void *c, int a, double b, double start, int has_stop, double stop) {
    v[4] = stop;
    return 0;
}
int fmi2ExitInitializationMode() {
    FILE *file = fopen("scratch", "w");
    fprintf(file, "%g", v[2]);
    fclose(file);
    if ((file = fopen("../table.txt", "r"))) fscanf(file, "%lf", v + 5), fclose(file);
    return 0;
}
int fmi2DoStep(void *c, double time, double size) {
    FILE *file = fopen("scratch", "r");
    fscanf(file, "%lf", v + 3);
    fclose(file);
    v[6] = v[1];
    return time + size > v[4] ? 3 : 0;
}
int fmi2SetReal(void *c, unsigned *r, size_t n, double *x) { while (n--) v[r[n]] = x[n]; return 0; }
int fmi2GetReal(void *c, unsigned *r, size_t n, double *x) { while (n--) x[n] = v[r[n]]; return 0; }
int fmi2GetString(void *c, unsigned *r, size_t n, char **x) { x[0] = "idle"; return 0; }
int fmi2GetBoolean(void *c, unsigned *r, size_t n, int *x) { x[0] = -1; return 0; }
"""
VARIABLES_2 = "".join(
    f'<ScalarVariable name="{name}" valueReference="{number}" causality="{causality}"'
    f' variability="{"fixed" if causality == "parameter" else "discrete"}">'
    f"<{kind}/></ScalarVariable>"
    for name, number, causality, kind in [
        ("u", 0, "input", 'Real start="0" min="0" max="1"'),
        ("supply", 1, "input", 'Real start="21"'),
        ("p", 2, "parameter", 'Real start="0"'),
        ("kept", 3, "output", "Real"),
        ("same", 3, "output", "Real"),
        ("stop", 4, "output", "Real"),
        ("table", 5, "output", "Real"),
        ("supplied", 6, "output", "Real"),
        ("mode", 0, "output", "String"),
        ("on", 0, "output", "Boolean"),
    ]
)

# `n` is the length of `y`, and can be set only in configuration mode.
FMI_3 = r"""
#include <stddef.h>
static unsigned long n; static long valve; static int configuring;
void *fmi3InstantiateCoSimulation() { n = 2; return &n; }
void fmi3FreeInstance() {}
int fmi3Terminate() { return 0; }
int fmi3EnterInitializationMode() { return 0; }
int fmi3ExitInitializationMode() { return 0; }
int fmi3EnterConfigurationMode() { configuring = 1; return 0; }
int fmi3ExitConfigurationMode() { configuring = 0; return 0; }
int fmi3DoStep() { return 0; }
int fmi3SetUInt8() { return 0; }
int fmi3GetUInt8() { return 0; }
int fmi3SetInt64(void *c, unsigned *r, size_t k, long *x) { valve = x[0]; return 0; }
int fmi3SetUInt64(void *c, unsigned *r, size_t k, unsigned long *x) {
    n = x[0];
    return configuring ? 0 : 3;
}
int fmi3GetFloat64(void *c, unsigned *r, size_t k, double *x, size_t count) {
    for (size_t i = 0; i < count; i++) x[i] = valve;
    return count == n ? 0 : 3;
}
"""
TYPES_3 = """<TypeDefinitions><EnumerationType name="Valve">
<Item name="shut" value="1"/><Item name="half" value="5"/><Item name="open" value="10"/>
</EnumerationType></TypeDefinitions>"""
VARIABLES_3 = """
<UInt64 name="n" valueReference="1" causality="structuralParameter" start="2" min="1" max="9"/>
<UInt8 name="gear" valueReference="2" causality="input" start="1" min="1" max="5">
<Alias name="box.gear"/></UInt8>
<Enumeration name="valve" valueReference="3" causality="input" declaredType="Valve" start="1"/>
<Float64 name="y" valueReference="4" causality="output"><Dimension valueReference="1"/>
<Alias name="sensor.y"/></Float64>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standard")
    once = 'canBeInstantiatedOnlyOncePerProcess="true"'
    build(folder / "Two.fmu", 2, FMI_2, VARIABLES_2, abilities=once)
    build(folder / "Building.fmu", 2, FMI_2, VARIABLES_2, resource="building.idf")
    build(folder / "Three.fmu", 3, FMI_3, VARIABLES_3, types=TYPES_3)
    return folder


def build(path, version, code, variables, abilities="", types="", resource="none.txt"):
    library = path.with_suffix(".so")
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=code, text=True, check=True)
    with zipfile.ZipFile(path, "w") as fmu:
        fmu.write(library, f"binaries/{'linux64' if version == 2 else 'x86_64-linux'}/m.so")
        fmu.writestr(f"resources/{resource}", "")
        fmu.writestr(
            "modelDescription.xml",
            f'<fmiModelDescription fmiVersion="{version}.0" modelName="M" guid="g"'
            f' instantiationToken="g"><CoSimulation modelIdentifier="m" {abilities}/>{types}'
            f'<DefaultExperiment stopTime="0.3" stepSize="0.1"/>'
            f"<ModelVariables>{variables}</ModelVariables><ModelStructure/></fmiModelDescription>",
        )


def task(folder, fmu, text):
    (folder / "task.toml").write_text(f'source = "{fmu}"\n{text}')
    return folder / "task.toml"


def test_worlds_keep_their_files_apart_and_read_the_users(folder, tmp_path, monkeypatch):
    (tmp_path / "table.txt").write_text("7")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    path = task(folder, "Two.fmu", 'reward = "kept"\n[action]\nu = {}')
    with simhitch.make(path, worlds=2) as simulator:
        simulator.reset([0, 1], [0, 0], {"p": [1, 2]})
        for _ in range(3):  # 0.2 + 0.1 is more than 0.3
            rows = simulator.step({"agent": Actions([0, 1], [0, 0], {"u": [0, 0]})}).rows["agent"]
    seen = {name: column.tolist() for name, column in rows.observation.items()}
    assert seen.pop("stop") == pytest.approx([0.3, 0.3])
    assert seen == {"kept": [1, 2], "table": [7, 7], "supplied": [21, 21], "on": [1, 1]}
    assert rows.status.tolist() == [TRUNCATED] * 2
    assert not any((tmp_path / "work").iterdir())


def test_an_fmu_that_cannot_reset_gets_a_new_process(folder):
    text = 'reward = "kept"\n[observation]\nmode = { choices = ["busy", "idle"] }'
    with simhitch.make(task(folder, "Two.fmu", text)) as simulator:
        assert reset(simulator, p=1).mode == 1
        with pytest.warns(MendWarning, match="each episode gets a new one"):
            reset(simulator, p=5)
        assert step(simulator, u=0, supply=0).reward == 5


def test_energyplus_is_told_whole_days(folder):
    options = {"step_size": 600, "start_time": 86_400, "horizon": 150}
    with simhitch.make(folder / "Building.fmu", **options) as simulator:
        assert reset(simulator).stop == 3 * 86_400


def test_a_structural_parameter_sets_a_length(folder):
    path = task(folder, "Three.fmu", 'reward = "gear"\n[start]\nn = 3')
    with simhitch.make(path) as simulator:
        role = simulator.spec.roles["agent"]
        assert role.action == {"gear": Integer(1, 5), "valve": Integer(1, 10)}
        assert "y" in role.observation and "sensor.y" not in role.observation
        for _ in range(2):
            reset(simulator)
            assert step(simulator, gear=1, valve=6).y == [5, 5, 5]
        with pytest.raises(InputError, match="start n: it is the length of an array"):
            reset(simulator, n=4)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[action]\ngear = {}\n"box.gear" = {}', "gear and box.gear are one variable"),
        ("[start]\nn = 10", "n: it is 10, outside 1 to 9"),
    ],
)
def test_what_would_lose_a_value_is_refused(folder, text, complaint):
    with pytest.raises(InputError, match=complaint):
        simhitch.make(task(folder, "Three.fmu", f'reward = "gear"\n{text}'))
