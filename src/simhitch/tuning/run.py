"""`tune`: a search, and then a comparison on episodes that the search never saw."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.comparison import Comparison, compare
from simhitch.comparison.summary import number
from simhitch.contract import InputError, SimulatorError
from simhitch.contract.errors import say_mended
from simhitch.controllers.classical import CLASSICAL
from simhitch.controllers.classical import constant as constant_policy
from simhitch.execution.choosing import choose_workers
from simhitch.execution.runtime import Runtime
from simhitch.files.atomic import PathLike, check_unused, sole_writer
from simhitch.loading.user_code import check_count, check_options, check_seconds
from simhitch.optimizing.parameters import Tunable
from simhitch.optimizing.population import Scores
from simhitch.optimizing.scorer import Budget, Scorer, open_scorer
from simhitch.policy.samples import with_samples
from simhitch.rivals.constant import constant_tunable
from simhitch.rivals.pid import PID_EPISODES, tune_pid
from simhitch.rivals.tuned import Tuned, tuned
from simhitch.sources.source import Source, split_keywords
from simhitch.stepping.starts import MOST_EPISODES
from simhitch.tuning.profiles import measure_profiles
from simhitch.tuning.ranges import MOST_PARAMETERS, Range, read_ranges, with_ranges
from simhitch.tuning.result import START, TUNED, Tuning, range_in_words
from simhitch.tuning.signature import means_classical, target_of, tunable_of

DEFAULT_EPISODES = 100
_EPISODES = 250  # of the search, for each number and for two more
_SEARCH_SHARE = 0.9  # the rest is for the profiles
_SECONDS_BETWEEN_LINES = 20


def tune(
    source: Any,
    controller: Any,
    *,
    vary: Any = None,
    pairs: Mapping[str, str] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    worlds: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Tuning:
    """Finds the best numbers for "pid", "constant", or a class or function with numeric arguments.

    `vary` is {name: (low, high)}; by default each numeric default may change tenfold. `pairs` is
    {measurement: action}, for a pid. `steps` and `minutes` bound the search, and the final figure
    is of `episodes` others. With `out`, that folder gets `tuning.json`, `report.html` and any
    policy file. `options`, and any other keyword, are the source's options.
    """
    source, ours = split_keywords(
        source, options, keywords, vary=vary, pairs=pairs, steps=steps, minutes=minutes
    )
    faults = None if out is None else Path(out) / "faults"
    runtime = Runtime(worlds, workers or 0, timeout, ray, faults)
    ranges, budget = read_ranges(ours["vary"] or {}), _budget(ours["steps"], ours["minutes"])
    episodes = check_count("episodes", episodes, most=MOST_EPISODES)
    target, given = target_of(controller)
    given = {**given, "pairs": ours["pairs"]} if ours["pairs"] else given
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(sole_writer(out))
            if not overwrite:
                check_unused(out)
        if workers is None:
            runtime = choose_workers(source, runtime, steps=budget.steps if budget else math.inf)
        with open_scorer(source, runtime, seed, target) as scorer:
            is_classical = means_classical(target, scorer.simulator)
            search, usual = _search(scorer, target, given, ranges, is_classical)
            scorer.on_progress = _ProgressLines(scorer)
            with scorer.spending(budget or usual):
                with scorer.spending(_SEARCH_SHARE):
                    found = search()
                scorer.on_progress = lambda scores: None
                is_unhurried = out is not None and budget is None  # a plot is worth more episodes
                profiles = [] if is_unhurried else measure_profiles(scorer, found)
            profiles = measure_profiles(scorer, found) if is_unhurried else profiles
            spent, policy = (scorer.episodes, scorer.steps), None
            if is_classical:
                policy = with_samples(found.policy(scorer.spec), scorer.simulator, scorer.seed)
        comparison = _held_out(source, runtime, found, scorer.seed, episodes)
        tuning = Tuning(found, comparison, policy, profiles, *spent)
        if out is not None:
            tuning.save(Path(out))
    for note in tuning.notes:
        say_mended(note)
    return tuning


def _budget(steps: int | None, minutes: float | None) -> Budget | None:
    if steps is None and minutes is None:
        return None
    return Budget(
        math.inf if steps is None else check_count("steps", steps),
        math.inf if minutes is None else 60 * check_seconds("minutes", minutes),
    )


def _search(
    scorer: Scorer,
    target: Any,
    given: Mapping[str, Any],
    ranges: Mapping[str, Range],
    is_classical: bool,
) -> tuple[Callable[[], Tuned], Budget]:
    """The search to run, and its budget if none is given."""
    if is_classical and target == "pid":
        check_options(CLASSICAL["pid"], given)

        def revise(tunable: Tunable) -> Tunable:
            return _announced(with_ranges(tunable, ranges))

        return partial(tune_pid, scorer, given, revise=revise), Budget(episodes=PID_EPISODES)
    if is_classical:
        constant_policy(scorer.spec, **given)  # which refuses what does not fit
        whole = constant_tunable(scorer.spec)
        free = [each for each in whole.parameters if each.path[0] not in given]
        arguments = {**whole.arguments, **given}
        tunable = with_ranges(replace(whole, arguments=arguments, parameters=free), ranges)
    else:
        tunable = tunable_of(target, given, ranges, scorer.simulator)
        if len(tunable.parameters) > MOST_PARAMETERS:
            raise InputError(
                f"it has {len(tunable.parameters):,} numbers, and at most {MOST_PARAMETERS} can be"
                " tuned; name some with --vary"
            )
    episodes = _EPISODES * (len(tunable.parameters) + 2) / (3 if is_classical else 1)
    return partial(tuned, scorer, _announced(tunable)), Budget(episodes=episodes)


def _announced(tunable: Tunable) -> Tunable:
    for each in tunable.parameters:
        print(f"Varying {each.name} from {range_in_words(each)}", file=sys.stderr)
    return tunable


class _ProgressLines:
    """One for each fifth of the budget, and more if those are far apart."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._fifths, self._last = scorer, 0, time.monotonic()

    def __call__(self, scores: Scores) -> None:
        scorer, now = self._scorer, time.monotonic()
        if int(5 * scorer.spent) > self._fifths or now - self._last > _SECONDS_BETWEEN_LINES:
            self._fifths, self._last = int(5 * scorer.spent), now
            best = number(float(np.fmax.reduce(scores.returns.mean(axis=1))))
            print(
                f"{scorer.spent:4.0%}: {scorer.episodes:,} episodes, {scorer.steps:,} steps; the"
                f" best mean return of this round is {best}",
                file=sys.stderr,
            )


def _held_out(
    source: Source, runtime: Runtime, found: Tuned, seed: int, episodes: int
) -> Comparison:
    best = found.tunable.controller(found.best)
    how: dict[str, Any] = {n: getattr(runtime, n) for n in ("worlds", "workers", "timeout", "ray")}
    if runtime.chosen_workers:
        how["workers"] = None
    run = partial(compare, source, episodes=episodes, seed=seed, **how)
    if found.start is not None and str(found.start) != str(best):
        try:
            return run(controllers={TUNED: best, START: found.start})
        except SimulatorError:  # the first numbers may be any
            pass
    try:
        return run(controllers={TUNED: best})
    except SimulatorError as error:
        raise SimulatorError(
            f"the best numbers, {found.arguments}, failed in an episode that the search never saw:"
            f" {error}"
        ) from error
