"""Tunes `pid` and `constant` with nothing asked of the user."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from simhitch.contract import SimhitchError
from simhitch.contract.errors import say_mended
from simhitch.controllers.call import ControllerCall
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
    budget = Budget(steps, math.inf if seconds is None else seconds, 8 * PID_EPISODES)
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
    call: ControllerCall, source: Source, runtime: Runtime, seed: int
) -> ControllerCall:
    """An `untuned_call` of `pid` or `constant`, tuned."""
    with (
        open_scorer(source, runtime, seed) as scorer,
        scorer.spending(Budget(episodes=PID_EPISODES)),
    ):
        best = tune_pid(scorer, call.arguments) if call.name == "pid" else tune_constant(scorer)
    return ControllerCall(call.name, best.arguments)


@contextmanager
def _or_left_out(name: str) -> Iterator[None]:
    try:
        yield
    except SimhitchError as error:
        say_mended(f"{name} is left out of the rivals: {error}")
