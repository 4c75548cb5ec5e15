"""A run's folder: what may be replaced in it, and what may go on from it."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simhitch.contract import InputError, Spec
from simhitch.files.atomic import check_unused, contents
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.policy.fit import explain_misfit
from simhitch.sources.references import edited
from simhitch.sources.source import Source
from simhitch.training.checkpoint import FILE_NAME as CHECKPOINT
from simhitch.training.checkpoint import Checkpoint, load_checkpoint
from simhitch.training.settings import OWN

REPORT = "report.html"
RIVAL = "rival.safetensors"
FAULTS = "faults"
LOGS = "tensorboard"
LOG_SUFFIX = ".simhitch"
_FIXED_ONCE_BEGUN = ("algo", "hidden", "learn_scaling", "memory", "twin")


def earlier_run(folder: Path, resume: bool, overwrite: bool) -> Checkpoint | None:
    """The run to go on from, if any. A folder that holds something else is refused."""
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    if resume and (folder / CHECKPOINT).exists():
        return load_checkpoint(folder / CHECKPOINT)
    if resume and (folder / POLICY).exists():
        raise InputError(f"{folder} has a policy, but no {CHECKPOINT} to resume from")
    if resume and any(each.name != FAULTS for each in contents(folder)):
        raise InputError(f"{folder} is not empty, and has no {CHECKPOINT} to resume from")
    if not (resume or overwrite):
        check_unused(folder, "--resume or --overwrite")
    return None


def continued(
    run: Checkpoint,
    source: Source,
    spec: Spec,
    library: str,
    given: Mapping[str, Any],
    say: Callable[[str], None],
) -> Checkpoint:
    if library != run.library:
        raise InputError(f"this run began with {run.library}, so it cannot go on with {library}")
    if not _has_same_fields(run, spec):
        raise InputError(f"this run began on a simulator whose fields differ from {spec.name}'s")
    for name in _FIXED_ONCE_BEGUN:
        if given.get(name, was := getattr(run.settings, name)) != was:
            raise InputError(f"this run began with {name}={was}, which cannot change now")
    if names := edited(run.source.get("files", {}), source.to_json()["files"]):
        say(
            f"{', '.join(names)} has been edited since this run was saved; it goes on with the edit"
        )
    given = {"stop_early": False, **given} if "steps" in given else given
    return dataclasses.replace(run, settings=dataclasses.replace(run.settings, **given))


def _has_same_fields(run: Checkpoint, spec: Spec) -> bool:
    if run.library == OWN:
        return spec.roles == run.roles
    # Their networks read no set point or rate, which a later release may have added to a source.
    names = [[list(role.observation) for role in each.values()] for each in (run.roles, spec.roles)]
    return names[0] == names[1] and not explain_misfit(run.roles, spec)


def clear(folder: Path, keep_logs: bool) -> None:
    """Removes what would describe an earlier policy. Files that are not ours stay."""
    if (folder / CHECKPOINT).exists():
        for name in (REPORT, RIVAL):
            (folder / name).unlink(missing_ok=True)
    if not keep_logs:
        for log in (folder / LOGS).glob(f"events.out.tfevents.*{LOG_SUFFIX}"):
            log.unlink()
