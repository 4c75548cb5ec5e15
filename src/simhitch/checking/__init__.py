"""Names every fault in an environment, in one run."""

from collections.abc import Mapping
from typing import Any

from simhitch.checking import watchdog
from simhitch.checking.findings import Finding, Report, counted
from simhitch.checking.job import Job
from simhitch.contract import InputError, unknown
from simhitch.execution.resolve import is_python_source
from simhitch.loading.user_code import check_seconds
from simhitch.processes.children import dumps
from simhitch.sims import BUILT_INS

__all__ = ["Finding", "Report", "check", "check_before_training"]

_LIBRARIES = ("sb3", "rllib")
_TIMEOUT = 10.0
_OUTSIDE_TIMEOUT = 60.0
_TRAINING_BUDGET = 3.0
_SUPERVISED_TIMEOUT = 1.0
_SURVIVED_BY_WORKERS = ("crash", "hang", "non-finite")


def check(
    source: Any,
    *,
    library: str | None = None,
    budget: float = 20.0,
    timeout: float | None = None,
    **options: Any,
) -> Report:
    """Examines a source as it is, before any adapter, in a process of its own.

    `library` ("sb3" or "rllib") adds that library's limits. Playing takes at most `budget` seconds,
    and a call that takes more than `timeout` seconds is a hang. Other keywords are the source's
    options. In a test, write `check(MyEnv).assert_ok()`.
    """
    if library not in (None, *_LIBRARIES):
        raise unknown("library", library, _LIBRARIES)
    limit = _usual_timeout(source) if timeout is None else check_seconds("timeout", timeout)
    job = Job(source, options, check_seconds("budget", budget), limit, library)
    if reason := _unsendable(job):
        return watchdog.in_this_process(job, reason)
    return watchdog.in_child(job)


def check_before_training(
    source: Any, options: Mapping[str, Any], *, supervised: bool = False
) -> None:
    """Raises `InputError` on an error that would corrupt training and that no adapter mends.

    When `supervised`, what costs a worker no more than an episode is let through.
    """
    timeout = _SUPERVISED_TIMEOUT if supervised else _usual_timeout(source)
    job = Job(source, options, _TRAINING_BUDGET, timeout, for_training=True)
    if (isinstance(source, str) and source in BUILT_INS) or _unsendable(job):
        return
    survived = _SURVIVED_BY_WORKERS if supervised else ()
    errors = watchdog.in_child(job).errors
    if harmful := [each for each in errors if not each.mended and each.kind not in survived]:
        kinds = ", ".join(dict.fromkeys(each.kind for each in harmful))
        head = (
            f"{job.name} has {counted(len(harmful), 'fault')} that would spoil training ({kinds})"
        )
        advice = "--no-check (check=False in Python) trains regardless"
        raise InputError("\n\n".join([f"{head}; {advice}", *map(str, harmful)]))


def _usual_timeout(source: Any) -> float:
    return _TIMEOUT if is_python_source(source) else _OUTSIDE_TIMEOUT


def _unsendable(job: Job) -> str | None:
    try:
        dumps(job)
    except InputError as error:
        return f"the source {error}"
    return None
