"""The formats that `export` writes, and which of them a name asks for."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from simhitch.contract import InputError
from simhitch.policy import Pid, Policy, save_policy

_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]*")  # not the end of gain-0.5 or plant.a-v0


class PolicyFormat(NamedTuple):
    name: str
    """What `to` calls it."""
    write: Callable[[Policy, Path, str | None], None]
    """Gets the policy, the file, and the role that was asked for."""


def _write_onnx(policy: Policy, out: Path, role: str | None) -> None:
    from simhitch.exporting.onnx import write_onnx

    if isinstance(chosen := policy.of(role), Pid):
        raise InputError("a pid or a constant cannot be written as ONNX")
    write_onnx(chosen, out)


POLICY_FORMATS: Mapping[str, PolicyFormat] = {
    ".safetensors": PolicyFormat("policy", lambda policy, out, role: save_policy(policy, out)),
    ".onnx": PolicyFormat("onnx", _write_onnx),
}
"""By suffix."""

# For each kind of original, the names of its formats by suffix. "" is for a name with no suffix.
_NAMES: Mapping[str, Mapping[str, str]] = {
    "a policy": {"": "policy"} | {suffix: each.name for suffix, each in POLICY_FORMATS.items()},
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


def write_policy(policy: Policy, out: Path, name: str, role: str | None) -> None:
    (chosen,) = (each for each in POLICY_FORMATS.values() if each.name == name)
    out.parent.mkdir(parents=True, exist_ok=True)
    chosen.write(policy, out, role)
