"""A policy as a co-simulation FMU: its C code, behind the FMI functions."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from simhitch.contract import Array, Column, Real, SimhitchError
from simhitch.exporting.codegen import toolchain
from simhitch.exporting.codegen.about import at_a_fault, entry_range
from simhitch.exporting.codegen.c import c_compiler, c_prefix, test_c
from simhitch.exporting.codegen.export import Export
from simhitch.exporting.codegen.source import renderer
from simhitch.exporting.codegen.text import distinct, printable
from simhitch.files.atomic import replacing
from simhitch.loading.extras import needs
from simhitch.policy.flat import masks_of
from simhitch.policy.guard import FADE_STEPS, Guard

with needs("fmu", "export to an FMU"):
    import fmpy
    from fmpy.validation import validate_fmu

_HEADERS = Path(fmpy.__file__).with_name("c-code")  # the standard's own
_LARGEST_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    """Real, Integer or Boolean."""
    causality: str
    description: str
    start: float = 0
    unit: str = ""


def write_fmu(export: Export, out: Path, version: int) -> str:
    """Returns how the self-test went."""
    prefix, groups = c_prefix(out), _variables(export.guard)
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
            report = test_c(export, prefix, code)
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


def _variables(guard: Guard) -> dict[str, list[Variable]]:
    """In groups, whose names the C code uses. A variable's place is its value reference."""
    role, sample_time = guard.role, guard.policy.sample_time
    middles = {name: ends.mean(axis=0) for name, ends in guard.ranges.familiar.items()}
    readings = list(_entries(role.columns, "input", middles))
    actions = [
        replace(
            each,
            name=f"action.{each.name}" if each.name in {r.name for r in readings} else each.name,
        )
        for each in _entries(role.action, "output", {})
    ]
    alternatives = masks_of(role.action, np.empty((0, sum(guard.policy.action_codec.counts))))
    seconds = (sample_time.seconds or sample_time.value) if sample_time else 0.0
    groups = {
        "READINGS": readings,
        "ACTIONS": actions,
        "STATUS": [Variable("status", "Integer", "output", _STATUS)],
        "ALLOWED": [
            Variable(f"allowed.{name}[{number + 1}]", "Boolean", "input", _ALLOWED, start=1)
            for name, mask in alternatives.items()
            for number in range(mask.shape[1])
        ],
        "APPLIED": [
            Variable(f"applied.{each.name}", each.kind, "input", _APPLIED, start, each.unit)
            for each, start in zip(actions, guard.resting, strict=True)
        ],
        "USE_APPLIED": [Variable("use_applied", "Boolean", "input", _USE_APPLIED)],
        "MANUAL": [Variable("manual", "Boolean", "input", _MANUAL)],
        "FADE_STEPS": [Variable("fade_steps", "Integer", "parameter", _FADE, FADE_STEPS)],
        "SAMPLE_TIME": [Variable("sample_time", "Real", "parameter", _SAMPLE_TIME, seconds, "s")],
        "TIME": [Variable("time", "Real", "independent", "The time.", unit="s")],
    }
    names = iter(distinct(printable(each.name) for group in groups.values() for each in group))
    return {
        key: [replace(each, name=next(names)) for each in group] for key, group in groups.items()
    }


def _entries(
    fields: Mapping[str, Column], causality: str, starts: Mapping[str, Array]
) -> Iterator[Variable]:
    """An array's entries are counted from 1, as FMI counts. An input has no min or max, since a
    tool would else stop the run at the very reading that the guard is there for.
    """
    for name, field in fields.items():
        is_real = isinstance(field, Real)
        for index in np.ndindex(field.shape):
            low, high = (float(end[index]) for end in field.bounds)
            start = float(np.broadcast_to(starts.get(name, 0), field.shape)[index])
            start = start if abs(start) < _LARGEST_INTEGER else min(max(0, low), high)
            entry = f"[{','.join(str(each + 1) for each in index)}]" if index else ""
            yield Variable(
                name + entry,
                "Real" if is_real else "Integer",
                causality,
                printable(f"{entry_range(field, index)} {getattr(field, 'unit', '')}".strip()),
                start if is_real else round(start),
                printable(field.unit).strip() if isinstance(field, Real) else "",
            )


def _unsupported(version: int, wrapper: str) -> Iterator[str]:
    """A binary must hold every function of the standard, even those that it has no use for."""
    declarations = (_HEADERS / f"fmi{version}FunctionTypes.h").read_text(encoding="utf-8")
    for kind, name, listed in re.findall(
        r"typedef (\w+)\s+(\w+)TYPE\s*\((.*?)\);", declarations, re.S
    ):
        if not re.search(rf"\b{name}\(", wrapper):
            parameters = " ".join(listed.split())
            unused = "".join(
                f"(void){each}; " for each in re.findall(r"(\w+)(?:\[\])?\s*(?:,|$)", parameters)
            )
            answer = f"fmi{version}Error" if kind.endswith("Status") else "NULL"
            yield f"\n{kind} {name}({parameters}) {{\n    {unused}\n    return {answer};\n}}\n"


def _build(folder: Path, prefix: str, version: int) -> None:
    binaries = folder / "binaries" / (fmpy.platform if version == 2 else fmpy.platform_tuple)
    binaries.mkdir(parents=True)
    flags = "-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{_HEADERS}"
    library = binaries / (prefix + fmpy.sharedLibraryExtension)
    sources = f"{prefix}.c", f"{prefix}_fmi.c"
    toolchain.build(folder / "sources", c_compiler(), *flags, *sources, "-o", str(library), "-lm")


_STATUS = (
    "What the guard found, summed: 1 not finite, 2 out of range, 4 nothing allowed (all faults);"
    " 8 far from what training saw."
)
_ALLOWED = "Whether this alternative may be chosen."
_APPLIED = "The actuator's real position. It is read only with manual or use_applied."
_USE_APPLIED = "At each sample, tell the policy what was really applied."
_MANUAL = "While true, the outputs follow the applied inputs. Then the policy takes over."
_FADE = "Samples over which the policy fades in after manual."
_SAMPLE_TIME = "The time between two decisions. With 0, it decides at each communication step."
