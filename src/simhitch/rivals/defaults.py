"""Tunes `pid` and `constant` with nothing asked of the user."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from simhitch.contract import SimhitchError, Simulator
from simhitch.contract.errors import say_mended
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.resolve import untuned_call
from simhitch.execution.runtime import Runtime
from simhitch.optimizing.scorer import Budget, open_scorer
from simhitch.policy import Policy
from simhitch.rivals.constant import constant_tunable, tune_constant
from simhitch.rivals.pid import PID_EPISODES, tune_pid
from simhitch.sources.source import Source


def default_rivals(
    source: Source, runtime: Runtime, seed: int, *, steps: int, seconds: float | None = None
) -> dict[str, Policy]:
    """A tuned `pid` where there are set points, and `constant`, in at most `steps` decisions.

    Without `seconds`, the same budget gives the same rivals. One that cannot be made is left out
    with a note. Their episodes are not those of any other job that has this seed.
    """
    rivals: dict[str, Policy] = {}
    budget = Budget(steps, math.inf if seconds is None else seconds, 5 * PID_EPISODES)
    with open_scorer(source, runtime, seed) as scorer, scorer.spending(budget):
        spec = scorer.spec
        has_loops = any(role.loops for role in spec.roles.values())
        around = constant_tunable(spec).arguments
        with _or_left_out("constant"), scorer.spending(0.12 if has_loops else 0.4):
            constant = tune_constant(scorer)
            around, rivals["constant"] = constant.arguments, constant.policy(spec)
        if has_loops:
            with _or_left_out("pid"):
                rivals = {"pid": tune_pid(scorer, {}, around).policy(spec), **rivals}
    return rivals


def with_numbers(
    controllers: Mapping[str, Any],
    simulator: Simulator,
    source: Source,
    runtime: Runtime,
    seed: int,
) -> dict[str, ControllerCall]:
    """Each `pid` or `constant` that is named without its numbers, tuned.

    `simulator` is the source, open, and only tells what its own baselines are called.
    """
    calls = {name: untuned_call(each, simulator) for name, each in controllers.items()}
    found = {}
    for name, call in calls.items():
        if call:
            with open_scorer(source, runtime, seed) as scorer:
                with scorer.spending(Budget(episodes=PID_EPISODES)):
                    is_pid = call.name == "pid"
                    best = tune_pid(scorer, call.arguments) if is_pid else tune_constant(scorer)
                found[name] = ControllerCall(call.name, best.arguments)
    return found


@contextmanager
def _or_left_out(name: str) -> Iterator[None]:
    try:
        yield
    except SimhitchError as error:
        say_mended(f"{name} is left out of the rivals: {error}")
