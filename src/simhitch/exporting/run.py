"""`export`: tells what it has been given, and chooses the conversion."""

import copy
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, cast

from simhitch.contract import InputError, Spec, unknown
from simhitch.datasets import export_dataset, import_log, is_dataset
from simhitch.execution.resolve import make
from simhitch.exporting.fitting import fitted_policies
from simhitch.exporting.formats import (
    CODE_FORMATS,
    FORMAT_NAMES,
    check_unused,
    format_name,
    write_policy,
)
from simhitch.files.atomic import PathLike
from simhitch.loading.extras import needs
from simhitch.loading.user_code import load_object, split_name
from simhitch.policy import Policy, RolePolicy, load_policy
from simhitch.policy.file import guarded
from simhitch.policy.samples import with_samples
from simhitch.sources.source import Source, split_keywords
from simhitch.version import __version__

_RUNTIME = ("worlds", "workers", "timeout", "faults")
_LOGS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".xls", ".ods")


def export(
    original: Any,
    out: PathLike,
    *,
    to: str | None = None,
    source: Any = None,
    statistics: PathLike | None = None,
    role: str | None = None,
    normalize: bool | None = None,
    overwrite: bool = False,
    on_fault: Any = None,
    fmi: int | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Path:
    """Converts a policy, a dataset or a plant's log. By default, `out`'s suffix gives the format.

    An SB3 checkpoint, an RLlib module or algorithm, and a log take their fields from `source`,
    whose options are `options` and any other keyword. `statistics` is a .npz file with the `mean`
    and `var` that observations were normalised by, or "none". `normalize` scales a dataset as a
    learner sees it; for a checkpoint that does not tell, it is that of the face that it was
    trained on. `role` is the one to write as ONNX or as code.

    C, Java and an FMU have a guard, whose `on_fault` is as in `load_policy`, and "hold" by default.
    Their self-test is run, and its result printed. Its vectors are episodes of `source`, or else
    those in the policy file. `fmi` is an FMU's version of the standard: 2 by default, or 3.
    """
    out = Path(out)
    if to is not None and (to := to.lower()) not in FORMAT_NAMES:
        raise unknown("format", to, FORMAT_NAMES)
    how = {name: keywords.pop(name) for name in _RUNTIME if name in keywords}
    source, ours = split_keywords(source, options, keywords, on_fault=on_fault, fmi=fmi)
    if source.origin is None and source.options:
        name = next(iter(source.options))
        raise InputError(f"{name!r} is an option of a source, but none is named")
    path = Path(original) if isinstance(original, str | os.PathLike) else None
    if path is not None and not path.exists():
        if not split_name(os.fspath(original))[0]:
            raise InputError(f"there is no file or folder {path}")
        original, path = _loaded(os.fspath(original)), None

    if path is not None and is_dataset(path):
        _check_applies("a dataset", **ours)
        kind = cast(Literal["minari", "d4rl"], format_name("a dataset", out, to))
        export_dataset(path, out, to=kind, normalize=bool(normalize), overwrite=overwrite)
    elif path is not None and path.suffix.lower() in _LOGS:
        _check_applies(format_name("a log", out, to), **ours)
        origin = _required(source, "a log").origin
        import_log(path, origin, out, overwrite=overwrite, options=source.options or None, **how)
    else:
        to = format_name("a policy", out, to)
        _check_applies(to, **ours)
        check_unused(out, to, overwrite)
        policy = _policy(path or original, source, how, statistics, normalize)
        if to in CODE_FORMATS and source.origin is not None:
            with make(source, **how) as simulator:
                policy = with_samples(_timed(policy, simulator.spec), simulator)
        if ours["on_fault"] is not None:
            policy = guarded(policy, ours["on_fault"])
        for line in write_policy(policy, out, to, role, ours["fmi"] or 2):
            print(line)
    return out


def _check_applies(to: str, on_fault: Any, fmi: Any) -> None:
    if on_fault is not None and to not in CODE_FORMATS:
        raise InputError(f"--on-fault is for C, Java and FMUs, which have a guard; {to} has none")
    if fmi is not None and to != "fmu":
        raise InputError(f"--fmi is for an FMU, not for {to}")
    if fmi not in (None, 2, 3):
        raise InputError(f"the FMI version must be 2 or 3, not {fmi!r}")


def _timed(policy: Policy, spec: Spec) -> Policy:
    """With the source's sample time where the file has none, as those of release 0.1 have not."""
    roles = {name: copy.copy(each) for name, each in policy.roles.items()}
    for each in roles.values():
        if isinstance(each, RolePolicy) and not each.memory and not each.sample_time:
            each.sample_time = spec.sample_time
    return dataclasses.replace(policy, roles=roles)


def _loaded(name: str) -> Any:
    found = load_object(name)
    return found() if callable(found) and not _is_rllibs(found) else found


def _required(source: Source, what: str) -> Source:
    if source.origin is None:
        raise InputError(f"{what} does not describe its fields; name their source with --source")
    return source


def _is_rllibs(thing: Any) -> bool:
    return any(
        cls.__name__ in ("RLModule", "Algorithm", "EnvRunner") for cls in type(thing).__mro__
    )


def _policy(
    original: Any,
    source: Source,
    how: Mapping[str, Any],
    statistics: PathLike | None,
    normalize: bool | None,
) -> Policy:
    if isinstance(original, Policy):
        return original
    if isinstance(original, Path) and original.suffix.lower() != ".zip":
        return load_policy(original)
    if isinstance(original, Path):
        from simhitch.exporting.sb3 import read_checkpoint

        name, library = str(original), "sb3"
        actors = {"": read_checkpoint(original)}
    elif _is_rllibs(original):
        with needs("rllib", "reading an RLlib module"):
            from simhitch.exporting.rllib import read_modules
        name, library = "the RLlib module", "rllib"
        actors = read_modules(original, statistics is not None)
    else:
        raise InputError(
            f"a {type(original).__name__} cannot be exported; give a file, a Policy, or an RLlib"
            " module or algorithm. Save a Stable-Baselines3 model first"
        )
    with make(_required(source, name), **how) as simulator:
        title = simulator.spec.name
        try:
            roles = fitted_policies(actors, simulator, statistics, normalize)
        except InputError as error:
            raise InputError(f"{name} does not fit {title}: {error}") from None
    return Policy(roles, {"simulator": title, "library": library, "simhitch": __version__})
