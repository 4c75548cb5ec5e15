"""Names every fault in an environment, in one run."""

from collections.abc import Callable, Mapping
from typing import Any

from simhitch.checking import watchdog
from simhitch.checking.findings import Finding, Report, counted
from simhitch.checking.request import Request
from simhitch.checking.rules import all_rules
from simhitch.contract import InputError, unknown
from simhitch.loading.user_code import check_seconds
from simhitch.processes.children import dumps
from simhitch.sims import BUILT_INS
from simhitch.sources.registry import feature
from simhitch.sources.source import Source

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
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Report:
    """Examines a source as it is, before any adapter, in a process of its own.

    `library` ("sb3" or "rllib") adds that library's limits. Playing takes at most `budget` seconds,
    and a call that takes more than `timeout` seconds is a hang. `options`, and any other keyword,
    are the source's options. In a test, write `check(MyEnv).assert_ok()`.
    """
    if library not in (None, *_LIBRARIES):
        raise unknown("library", library, _LIBRARIES)
    source = Source.of(source, options, keywords)
    limit = _usual_timeout(source) if timeout is None else check_seconds("timeout", timeout)
    request = Request(source, check_seconds("budget", budget), limit, library)
    if reason := _unsendable(request):
        return watchdog.in_this_process(request, reason)
    return watchdog.in_child(request)


def check_before_training(
    source: Any,
    options: Mapping[str, Any] | None = None,
    *,
    supervised: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Finding]:
    """Raises `InputError` on an error that would corrupt training and that no adapter mends.

    When `supervised`, what costs a worker no more than an episode is let through. It returns
    the findings that belong in the run's diagnosis. `meanwhile` may use the wait for the check.
    """
    source = Source.of(source, None, options)
    timeout = _SUPERVISED_TIMEOUT if supervised else _usual_timeout(source)
    request = Request(source, _TRAINING_BUDGET, timeout, for_training=True)
    if (isinstance(source.origin, str) and source.origin in BUILT_INS) or _unsendable(request):
        return []
    survived = _SURVIVED_BY_WORKERS if supervised else ()
    report = watchdog.in_child(request, meanwhile)
    errors = report.errors
    if harmful := [each for each in errors if not each.mended and each.kind not in survived]:
        kinds = ", ".join(dict.fromkeys(each.kind for each in harmful))
        faults = counted(len(harmful), "fault")
        head = f"{source.name} has {faults} that would spoil training ({kinds})"
        advice = "--no-check (check=False in Python) trains regardless"
        raise InputError("\n\n".join([f"{head}; {advice}", *map(str, harmful)]))
    return [each for each in report.findings if all_rules()[each.kind].informs_training]


def _usual_timeout(source: Source) -> float:
    return _OUTSIDE_TIMEOUT if feature(source.origin, "OPAQUE") else _TIMEOUT


def _unsendable(request: Request) -> str | None:
    try:
        dumps(request)
    except InputError as error:
        return f"the source {error}"
    return None
