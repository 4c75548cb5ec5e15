"""The formats that `export` writes, and which of them a name asks for."""

import re
from collections.abc import Mapping
from pathlib import Path

from simhitch.contract import InputError
from simhitch.files.atomic import check_unused_file
from simhitch.policy import Policy, save_policy

_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]*")  # not the end of gain-0.5 or plant.a-v0


POLICY_FORMATS = {
    ".safetensors": "policy",
    ".onnx": "onnx",
    ".c": "c",
    ".java": "java",
    ".fmu": "fmu",
}
"""By suffix."""
CODE_FORMATS = "c", "java", "fmu"
"""Those with a guard and a self-test."""

# For each kind of original, the names of its formats by suffix. "" is for a name with no suffix.
_NAMES: Mapping[str, Mapping[str, str]] = {
    "a policy": {"": "policy"} | POLICY_FORMATS,
    "a dataset": {"": "minari", ".h5": "d4rl", ".hdf5": "d4rl"},
    "a log": {"": "dataset"},
}
FORMAT_NAMES = tuple(dict.fromkeys(name for names in _NAMES.values() for name in names.values()))


def format_name(kind: str, out: Path, to: str | None) -> str:
    """`to`, or else what the suffix of `out` stands for, if that kind of original can become it."""
    names = _NAMES[kind]
    suffix = out.suffix.lower() if _SUFFIX.fullmatch(out.suffix) else ""
    to = to or names.get(suffix) or next((e[suffix] for e in _NAMES.values() if suffix in e), None)
    if to is None:
        endings = [f"ends in {each}" for each in names if each] + ["has no suffix"]
        raise InputError(
            f"{out}: simhitch cannot write {kind} as {out.suffix}; give a name that"
            f" {' or '.join(endings)}, or keep this one with --to {names['']}"
        )
    if to not in names.values():
        possible = " or ".join(dict.fromkeys(names.values()))
        raise InputError(f"{kind} cannot become {to}; it can become {possible}")
    return to


def check_unused(out: Path, name: str, overwrite: bool) -> None:
    for path in (out, out.with_suffix(".h")) if name == "c" and out.name else (out,):
        check_unused_file(path, overwrite, "policy.safetensors")


def write_policy(policy: Policy, out: Path, name: str, role: str | None, fmi: int) -> list[str]:
    """Returns what the user should know of the result."""
    if name in CODE_FORMATS:
        return _write_code(policy, out, name, role, fmi)
    out.parent.mkdir(parents=True, exist_ok=True)
    if name == "onnx":
        from simhitch.exporting.onnx import write_onnx

        write_onnx(policy.of(role), out)
    else:
        save_policy(policy, out)
    return []


def _write_code(policy: Policy, out: Path, name: str, role: str | None, fmi: int) -> list[str]:
    from simhitch.exporting.codegen import c, java
    from simhitch.exporting.codegen.export import Export

    export = Export.of(policy, role)
    out.parent.mkdir(parents=True, exist_ok=True)
    if name == "fmu":
        from simhitch.exporting.codegen.fmu import write_fmu

        report = write_fmu(export, out, fmi)
    else:
        report = c.write_c(export, out) if name == "c" else java.write_java(export, out)
    return [*export.notes(), report]
