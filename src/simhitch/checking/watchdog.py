"""Runs the rules in a child process, and turns that process's death into a finding."""

import dataclasses
import subprocess
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

from simhitch.checking.findings import SEVERITIES, Finding, Report
from simhitch.checking.guard import HEARTBEAT_SIZE, Call, Failure, Heartbeat, overdue
from simhitch.checking.inspection.locations import innermost_of_dump
from simhitch.checking.request import Request
from simhitch.checking.rules import all_rules
from simhitch.checking.rules.failures import failure_finding
from simhitch.checking.runner import Progress, identity, run_rules
from simhitch.contract import InputError, SimhitchError
from simhitch.processes.children import Child, ChildDiedError
from simhitch.processes.memory import mapped, nameless_file

_ATTEMPTS = 4
_PATIENCE = 2.0  # for the child to interrupt a hang by itself
_SHORTEST_BUDGET = 1.0


def in_child(request: Request, meanwhile: Callable[[], object] = lambda: None) -> Report:
    """After a death, a new child starts over and stops short of the call that killed the last.

    `meanwhile` is called once each child has been started.
    """
    found: list[Finding] = []
    for _ in range(_ATTEMPTS):
        progress, death, seconds = _attempt(request, meanwhile)
        report = progress.report
        if death is None:
            break
        call, failure = death
        found += report.findings
        if not call.maybe_illegal:
            replay = {"seed": call.seed, "step": call.step, "policy": call.policy}
            found.append(failure_finding(failure, **replay if call.policy else {}))
        request = dataclasses.replace(
            request,
            budget=max(request.budget - seconds, _SHORTEST_BUDGET),
            timeout=min(request.timeout, _PATIENCE) if failure.hung else request.timeout,
            fatal=request.fatal if progress.experiment else (*request.fatal, call),
            skipped=(*request.skipped, progress.experiment)
            if progress.experiment
            else request.skipped,
        )
    else:
        rest = {"the other experiments": f"the process ended {_ATTEMPTS} times"}
        report = dataclasses.replace(report, not_tried={**report.not_tried, **rest})
    return _settled(report, found)


def in_this_process(request: Request, reason: str) -> Report:
    report = run_rules(request, bytearray(HEARTBEAT_SIZE), lambda progress: None)
    not_tried = {"a separate process": reason, **report.not_tried}
    return _settled(dataclasses.replace(report, not_tried=not_tried), [])


def _attempt(
    request: Request, meanwhile: Callable[[], object]
) -> tuple[Progress, tuple[Call, Failure] | None, float]:
    """How far one child got, what killed it if anything did, and how much budget it spent."""
    with (
        nameless_file() as file,
        mapped(file.fileno(), HEARTBEAT_SIZE) as memory,
        Child(partial(_serve, request), output=subprocess.DEVNULL, files=[file]) as child,
    ):
        meanwhile()
        progress, began = None, time.monotonic()
        try:
            while True:
                message = child.receive(
                    lambda: Heartbeat.read(memory).due + _PATIENCE - time.time()
                )
                if isinstance(message, SimhitchError):
                    raise message
                if isinstance(message, Report):
                    return Progress(message, None), None, 0
                began = began if progress else time.monotonic()
                progress = message
        except TimeoutError:
            limit = Heartbeat.read(memory).limit
            cause, hung, waited = overdue(limit), True, limit + _PATIENCE
        except ChildDiedError as death:
            cause, hung, waited = f"ended the process, which {death}", False, 0.0
        call, location = Heartbeat.read(memory).call, innermost_of_dump(child.stack())
        child.close(grace=0)
    failure = Failure(call.method, cause, hung, location)
    if progress is None:
        raise InputError(failure.preventing(request.source.name))
    return progress, (call, failure), time.monotonic() - began - waited


def _serve(request: Request, connection: Connection, descriptor: int) -> None:
    try:
        connection.send(run_rules(request, mapped(descriptor, HEARTBEAT_SIZE), connection.send))
    except SimhitchError as error:
        connection.send(InputError(str(error)))


def _settled(report: Report, earlier: list[Finding]) -> Report:
    """One finding for each cause, errors first."""
    rules = all_rules()
    unique: dict[tuple[str, str], Finding] = {}
    for finding in (*earlier, *report.findings):
        unique.setdefault(identity(finding), finding)
    found = list(unique.values())
    kept = [each for each in found if not rules[each.kind].is_explained(each, found)]
    kept.sort(key=lambda f: (SEVERITIES.index(f.severity), f.mended, list(rules).index(f.kind)))
    return dataclasses.replace(report, findings=tuple(kept))
