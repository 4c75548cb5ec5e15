"""`export`: tells what it has been given, and chooses the conversion."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import simhitch
from simhitch.contract import InputError, Spec, unknown
from simhitch.datasets import export_dataset, import_log, is_dataset
from simhitch.execution.resolve import make
from simhitch.exporting.fitting import Foreign, fitted
from simhitch.files.atomic import PathLike, check_unused_file
from simhitch.loading.extras import needs
from simhitch.loading.user_code import load_object, split_name
from simhitch.policy import Policy, load_policy, save_policy
from simhitch.sources.source import Source

_FORMATS = ("policy", "onnx", "minari", "d4rl", "dataset")
_BY_SUFFIX = {".safetensors": "policy", ".onnx": "onnx", ".h5": "d4rl", ".hdf5": "d4rl"}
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
    normalize: bool = False,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Path:
    """Converts a policy, a dataset or a plant's log. By default, `out`'s suffix gives the format.

    An SB3 checkpoint, an RLlib module or algorithm, and a log take their fields from `source`,
    whose options are `options` and any other keyword. `statistics` is a .npz file with the `mean`
    and `var` that observations were normalised by, or "none". `role` is the one to write as
    ONNX.
    """
    out = Path(out)
    to = _BY_SUFFIX.get(out.suffix.lower()) if to is None else to.lower()
    if to not in (None, *_FORMATS):
        raise unknown("format", to, _FORMATS)
    how = {name: keywords.pop(name) for name in _RUNTIME if name in keywords}
    source = Source.of(source, options, keywords)
    if source.origin is None and source.options:
        name = next(iter(source.options))
        raise InputError(f"{name!r} is an option of a source, but none is named")
    path = Path(original) if isinstance(original, str | os.PathLike) else None
    if path is not None and not path.exists():
        if not split_name(os.fspath(original))[0]:
            raise InputError(f"there is no file or folder {path}")
        original, path = _loaded(os.fspath(original)), None

    if path is not None and is_dataset(path):
        kind: Literal["minari", "d4rl"] = _chosen("a dataset", to, "minari", "d4rl")
        export_dataset(path, out, to=kind, normalize=normalize, overwrite=overwrite)
    elif path is not None and path.suffix.lower() in _LOGS:
        _chosen("a log", to, "dataset")
        origin = _required(source, "a log").origin
        import_log(path, origin, out, overwrite=overwrite, options=source.options or None, **how)
    else:
        to = _chosen("a policy", to, "policy", "onnx")
        check_unused_file(out, overwrite, "policy.safetensors")
        policy = _policy(path or original, source, how, statistics)
        out.parent.mkdir(parents=True, exist_ok=True)
        if to == "policy":
            save_policy(policy, out)
        else:
            from simhitch.exporting.onnx import write_onnx

            write_onnx(policy.of(role), out)
    return out


def _loaded(name: str) -> Any:
    found = load_object(name)
    return found() if callable(found) and not _is_rllibs(found) else found


def _chosen(what: str, to: str | None, *formats: str) -> Any:
    if to not in (None, *formats):
        raise InputError(f"{what} cannot become {to}; it can become {' or '.join(formats)}")
    return to or formats[0]


def _required(source: Source, what: str) -> Source:
    if source.origin is None:
        raise InputError(f"{what} does not describe its fields; name their source with --source")
    return source


def _is_rllibs(thing: Any) -> bool:
    return any(cls.__name__ in ("RLModule", "Algorithm") for cls in type(thing).__mro__)


def _policy(
    original: Any, source: Source, how: Mapping[str, Any], statistics: PathLike | None
) -> Policy:
    if isinstance(original, Policy):
        return original
    if isinstance(original, Path) and original.suffix.lower() != ".zip":
        return load_policy(original)
    if isinstance(original, Path):
        from simhitch.exporting.sb3 import read_checkpoint

        name, library = str(original), "sb3"
        actors = {"": read_checkpoint(original, statistics is not None)}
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
        spec = simulator.spec
    try:
        roles = {
            role: fitted(actor, spec.roles[role], None if statistics == "none" else statistics)
            for role, actor in _by_role(actors, spec).items()
        }
    except InputError as error:
        raise InputError(f"{name} does not fit {spec.name}: {error}") from None
    about = {"simulator": spec.name, "library": library, "simhitch": simhitch.__version__}
    return Policy(roles, about)


def _by_role(actors: Mapping[str, Foreign], spec: Spec) -> Mapping[str, Foreign]:
    if len(actors) == 1:
        return dict.fromkeys(spec.roles, *actors.values())
    if not actors.keys() >= spec.roles.keys():
        raise InputError(
            f"its modules are {', '.join(actors)}, but the roles are {', '.join(spec.roles)}"
        )
    return {role: actors[role] for role in spec.roles}
