"""A policy as a co-simulation FMU: its C code, behind the FMI functions."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simhitch.contract import SimhitchError
from simhitch.exporting.codegen import toolchain
from simhitch.exporting.codegen.about import at_a_fault
from simhitch.exporting.codegen.c import c_compiler, c_prefix, run_self_test
from simhitch.exporting.codegen.export import Export
from simhitch.exporting.codegen.fmu_variables import fmu_variables
from simhitch.exporting.codegen.source import renderer
from simhitch.files.atomic import replacing
from simhitch.loading.extras import needs

with needs("fmu", "export to an FMU"):
    import fmpy
    from fmpy.validation import validate_fmu

_HEADERS = Path(fmpy.__file__).with_name("c-code")  # the standard's own
_FUNCTION = re.compile(r"typedef (\w+)\s+(\w+)TYPE\s*\((.*?)\);", re.S)
_PARAMETER = re.compile(r"(\w+)(?:\[\])?\s*(?:,|$)")


def write_fmu(export: Export, out: Path, version: int) -> str:
    """Returns how the self-test went."""
    prefix, groups = c_prefix(out), fmu_variables(export.guard)
    render = renderer(export, "c", prefix)
    code = {
        f"{prefix}.c": render("policy.c", header=f"{prefix}.h"),
        f"{prefix}.h": render("policy.h"),
    }
    variables = [each for group in groups.values() for each in group]
    starts = np.cumsum([0, *map(len, groups.values())]).tolist()
    values = {
        "version": version,
        "variables": variables,
        "references": dict(zip(groups, starts, strict=False)),
        "units": list(dict.fromkeys(each.unit for each in variables if each.unit)),
        "token": f"{{{uuid.uuid5(uuid.NAMESPACE_OID, repr([version, code]))}}}",
        "at_a_fault": at_a_fault(export.guard),
    }
    wrapper = render("fmi.c", **values)
    files = {f"sources/{name}": text for name, text in code.items()}
    files[f"sources/{prefix}_fmi.c"] = wrapper + "".join(_unsupported(version, wrapper))
    files["modelDescription.xml"] = render("modelDescription.xml", **values)
    if version == 3:
        files["sources/buildDescription.xml"] = render("buildDescription.xml")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "fmu")
        (folder / "sources").mkdir(parents=True)
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        try:
            report = run_self_test(export, prefix, code)
            _build(folder, prefix, version)
        except toolchain.NotBuilt as reason:
            shutil.rmtree(folder / "binaries", ignore_errors=True)
            report = (
                f"The FMU holds sources but no binary: {reason}. `fmpy compile {out.name}` adds"
                " one. It runs its self-test whenever it is initialised."
            )
        archive = shutil.make_archive(str(folder), "zip", folder)
        if problems := validate_fmu(archive):
            raise SimhitchError(f"the FMU is not valid, so it was not written: {problems[0]}")
        with replacing(out) as partial:
            shutil.copyfile(archive, partial)
    return report


def _unsupported(version: int, wrapper: str) -> Iterator[str]:
    """A binary must hold every function of the standard, even those that it has no use for."""
    declarations = (_HEADERS / f"fmi{version}FunctionTypes.h").read_text(encoding="utf-8")
    for kind, name, listed in _FUNCTION.findall(declarations):
        if not re.search(rf"\b{name}\(", wrapper):
            parameters = " ".join(listed.split())
            unused = " ".join(f"(void){each};" for each in _PARAMETER.findall(parameters))
            answer = f"fmi{version}Error" if kind.endswith("Status") else "NULL"
            yield f"\n{kind} {name}({parameters}) {{\n    {unused}\n    return {answer};\n}}\n"


def _build(folder: Path, prefix: str, version: int) -> None:
    binaries = folder / "binaries" / (fmpy.platform if version == 2 else fmpy.platform_tuple)
    binaries.mkdir(parents=True)
    flags = "-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{_HEADERS}"
    library = binaries / (prefix + fmpy.sharedLibraryExtension)
    sources = f"{prefix}.c", f"{prefix}_fmi.c"
    toolchain.build(folder / "sources", c_compiler(), *flags, *sources, "-o", str(library), "-lm")
