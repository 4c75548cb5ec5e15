"""Tunes a pid: from its design, and then without each term that does not pay."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from simhitch.contract import SimulatorError
from simhitch.controllers.classical import checked_pairs, pairs_in_order
from simhitch.optimizing.parameters import Tunable
from simhitch.optimizing.scorer import Scorer
from simhitch.optimizing.search import Search
from simhitch.rivals.constant import constant_tunable, tune_constant
from simhitch.rivals.pid_design import design_pid
from simhitch.rivals.tuned import Tuned

PID_EPISODES = 1200
"""What a pid is given when no budget is."""
_STEP_SIZE = 0.07
_OPTIONAL = "derivative_time", "feedforward"


def tune_pid(
    scorer: Scorer,
    given: Mapping[str, Any],
    around: Mapping[str, Any] | None = None,
    revise: Callable[[Tunable], Tunable] = lambda tunable: tunable,
) -> Tuned:
    """`given` arguments are held. Step tests are made `around` the best constant, which is sought
    if it is not given. `revise` may change what is then varied.
    """
    pairs = checked_pairs(scorer.spec, given.get("pairs"))
    if "gain" in given and not pairs:
        given = {**given, "pairs": pairs_in_order(scorer.spec)}
    if around is None:
        around = constant_tunable(scorer.spec).arguments
        with suppress(SimulatorError), scorer.spending(0.08):  # no constant holds some plants
            around = tune_constant(scorer).arguments
    design = design_pid(scorer, given, around)
    search = Search(scorer, tunable := revise(design.tunable))
    if tunable.parameters:
        with scorer.spending(0.85):
            search.refine(_STEP_SIZE)
        search.contest.check_any_worked()
        search.simplify(
            at
            for at, each in enumerate(tunable.parameters)
            if each.path[0] in _OPTIONAL and each.low <= 0 <= each.high
        )
    tunable = _without_unused(tunable, tunable.arguments_at(search.best))
    return Tuned(tunable, tunable.point_of(tunable.arguments), design.by_rule, design.loops)


def _without_unused(tunable: Tunable, arguments: dict[str, Any]) -> Tunable:
    if not np.any(arguments["derivative_time"]):
        del arguments["derivative_time"]
        arguments.pop("filter_time", None)
    gains, nominal = arguments.pop("feedforward", None) or {}, arguments.pop("nominal", None) or {}
    if used := {name: each for name, each in gains.items() if np.any(each)}:
        arguments |= {"feedforward": used, "nominal": {n: nominal.get(n, 0.0) for n in used}}
    parameters = [
        each
        for each in tunable.parameters
        if (value := each.read(arguments)) is not None and (value or each.path[0] not in _OPTIONAL)
    ]
    return Tunable(tunable.target, arguments, parameters)
