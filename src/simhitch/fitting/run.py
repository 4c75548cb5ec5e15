"""`fit`: from a dataset or a log to a twin's file and its report."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import InputError, Role, SimhitchError, Spec, Values, take
from simhitch.contract.errors import say_mended
from simhitch.datasets import Dataset, import_log, load_dataset
from simhitch.datasets.folder import group
from simhitch.datasets.logs import tracking_rewards
from simhitch.files.atomic import PathLike, check_unused_file
from simhitch.fitting.causes import places
from simhitch.fitting.data import Data, Known, applied, obstacle
from simhitch.fitting.doubts import doubts
from simhitch.fitting.report import fit_sheet, write_report
from simhitch.fitting.validation import Validation
from simhitch.loading.user_code import check_count
from simhitch.modelling.formula import Formula, Step
from simhitch.modelling.values import at
from simhitch.sources.source import Source
from simhitch.tasks import Task, read_task
from simhitch.tasks.posing import TRACKING
from simhitch.twin import Twin, save_twin

_LOG_HORIZON = 300
_TRIED = 1000  # steps
_FAR_OUTSIDE = 0.1  # of the range between a field's bounds


def fit(
    data: PathLike | Dataset,
    out: PathLike,
    *,
    source: Any = None,
    replay: Sequence[str] | str = (),
    predict: Sequence[str] | str = (),
    horizon: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Twin:
    """Learns a simulator from a dataset or a log, and writes it to `out`, with a report beside it.

    `source` is the task file that gives a log's fields, and the reward. `replay` and `predict` name
    observed fields to be taken from the data, or modelled, whatever the data suggests. The result
    is a source, as is the file. Its `about["warnings"]` lists the reasons to distrust it.
    """
    from simhitch.fitting.twins import fit_twin  # which imports JAX

    out, seed = Path(out), check_count("seed", seed, 0)
    for each in (out, report_path(out)):
        check_unused_file(each, overwrite, "plant.twin")
    given = Source.of(source, options)
    task = read_task(given.origin) if str(given.origin).lower().endswith(".toml") else None
    path = data.path if isinstance(data, Dataset) else Path(data)
    for each in (path, *(task.files if task else ())):
        if each.resolve() in (out.resolve(), report_path(out).resolve()):
            raise InputError(f"{each} is an input; choose another name for the twin")
    spec, steps, is_log = _read(path, given)
    (role,) = spec.roles.values()
    known = _known(role, task, steps, _listed(replay), _listed(predict))
    if is_log and _is_tracking(spec, steps):
        known = dataclasses.replace(known, tracking=True)
    with at(path):
        steps = _plausible(role, steps) if is_log else applied(spec, steps)
        table = Data.of(role, steps)
        longest = min(int(table.left.max()), _LOG_HORIZON) if is_log else int(table.left.max())
        if horizon is None:
            horizon = (task and task.horizon) or spec.horizon or longest
        spec = dataclasses.replace(spec, horizon=check_count("horizon", horizon))
        twin = fit_twin(spec, table, known, seed)
    validation = Validation.of(twin, table)
    errors = validation.errors()
    found = {"fit": fit_sheet(twin, errors), "warnings": doubts(twin, table, errors)}
    twin = dataclasses.replace(twin, about={**twin.about, "data": path.name, **found})
    out.parent.mkdir(parents=True, exist_ok=True)
    save_twin(twin, out)
    write_report(dataclasses.replace(validation, twin=twin), report_path(out))
    return twin


def report_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.html")


def _listed(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _read(path: Path, source: Source) -> tuple[Spec, Values, bool]:
    """The spec, the steps, and whether they are a plant's own."""
    with tempfile.TemporaryDirectory() as folder:
        if path.is_dir():
            dataset = load_dataset(path)
        elif not path.exists():
            raise InputError(f"there is no dataset or log {path}")
        elif source.origin is None:
            raise InputError(
                f"{path} is not a dataset's folder; for a log, name its task file with --source"
            )
        else:
            dataset = import_log(
                path, source.origin, Path(folder) / "log", skip_bad_readings=True, **source.options
            )
        if reason := obstacle(dataset.spec):
            raise InputError(f"no twin can be made of {dataset.spec.name}: it {reason}")
        return dataset.spec, dataset.columns(), "log" in dataset.about


def _known(
    role: Role, task: Task | None, steps: Values, replay: list[str], predict: list[str]
) -> Known:
    if len(np.intersect1d(places(role, replay), places(role, predict))):
        raise InputError("a field cannot be both replayed and predicted")
    if task is None:
        return Known(replay, predict)
    formulas = {}
    for formula in task.formulas:
        if _reads_only_fields(formula, steps):
            formulas[formula.key] = formula
        elif formula.given != TRACKING:
            say_mended(
                f"{task.path}: {formula.key} reads more than the observation and the action, so"
                " the twin learns it from the data"
            )
    signals = [name for name in task.signals if name in role.columns]
    return Known([*replay, *signals], predict, formulas)


def _reads_only_fields(formula: Formula, steps: Values) -> bool:
    """Whether it can be named in a file, and needs only the observations and the action."""
    some = take(steps, slice(_TRIED))
    step = Step(*(group(some, each) for each in ("next_observation", "action", "observation")))
    with suppress(SimhitchError):
        return bool(isinstance(formula.given, str) and len(formula(step, some["step"])))
    return False


def _is_tracking(spec: Spec, steps: Values) -> bool:
    with suppress(InputError):
        return np.allclose(tracking_rewards(steps, spec), steps["reward"], atol=0)
    return False


def _plausible(role: Role, steps: Values) -> Values:
    """Without the steps that have a reading far outside its bounds, such as -9999."""
    is_bad = np.zeros(len(steps["reward"]), bool)
    groups = {"observation": role.columns, "action": role.action, "next_observation": role.columns}
    for prefix, fields in groups.items():
        for name, field in fields.items():
            (low, high), values = field.bounds, steps[f"{prefix}.{name}"]
            margin = np.where(np.isfinite(high - low), _FAR_OUTSIDE * (high - low), 0)
            beyond = (values < low - margin) | (values > high + margin)
            is_bad |= beyond.reshape(len(values), -1).any(axis=1)
    if is_bad.any():
        say_mended(f"the twin leaves out {is_bad.sum():,} steps with a value far out of bounds")
    return take(steps, ~is_bad)
