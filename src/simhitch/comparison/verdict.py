"""Whether one controller is worth deploying in place of its rivals, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simhitch.comparison.results import Difference, PairedResults, Result, without_random
from simhitch.comparison.statistics import CONFIDENCE, UNKNOWN, mean_interval
from simhitch.comparison.summary import number, percent, signed
from simhitch.contract import Array, InputError

_WORST_SHARE = 0.1
_FEWEST_WORST = 5  # episodes, for an interval
_KEEPING = {"kept": "keeps", "not clear": "may break", "broken": "breaks"}


@dataclass(frozen=True)
class Verdict:
    wins: bool
    """Claimed of an equal controller in at most 1 comparison of 40."""
    rival: str
    """The best of the others."""
    use: str | None
    """The controller to deploy. None if that one would break a limit, or is only `random`."""
    lines: tuple[str, ...]
    """The conclusion, and then the evidence."""


def judge(results: PairedResults, name: str) -> Verdict:
    """Limits come first: whoever alone clearly breaks one cannot win, whatever it earns."""
    ours = results[name]
    others = without_random([each for each in results.controllers if each is not ours])
    if not others:
        raise InputError(f"{name!r} has no rival to be judged against")
    eligible = [each for each in others if not _only_broken_by(each, ours)]
    rival = min(eligible or others, key=_rank)
    difference = results.difference(name, rival.name)
    if Difference.of(name, rival.name, 1.0 * ours.finished - rival.finished).verdict == "worse":
        wins, why = False, f"the simulator crashed or hung more often under {name}"
    elif broken := _only_broken_by(ours, rival):
        wins, why = False, f"{name} breaks the limit {', '.join(broken)}"
    elif broken := _only_broken_by(rival, ours):
        wins = difference.verdict == "better" or _clearly_safer(ours, rival)
        why = f"{rival.name} breaks the limit {', '.join(broken)}"
        why += "" if wins else f", though too few episodes show that {name} is the safer"
    else:
        wins = all(results.difference(name, each.name).verdict == "better" for each in eligible)
        why = _on_returns(difference, wins)
    best = ours if wins or not (eligible or _only_broken_by(ours, rival)) else rival
    if best.broken_limits:
        use, advice = None, "Use neither as it is, since both break a limit"
    elif best.is_random:
        use, advice = None, f"Do not use {name}"
    else:
        use, advice = best.name, f"Use {name}" if best is ours else f"Use the rival, {rival.name}"
    conclusion = f"{advice}: {why}."
    if use and (doubted := [each for each, kept in best.limits.items() if not kept.kept]):
        conclusion += f" But {use} may break the limit {', '.join(doubted)}: run more episodes."
    lines = [conclusion, *_evidence(ours, rival, difference)]
    lines += [
        f"{each.name} has a mean return of {number(each.mean)}, but is no winner: it breaks the"
        f" limit {', '.join(_only_broken_by(each, ours))}."
        for each in others
        if each is not rival and each.mean > rival.mean and _only_broken_by(each, ours)
    ]
    return Verdict(wins, rival.name, use, (*lines, *results.notes))


def _rank(result: Result) -> tuple[int, float]:
    return len(result.broken_limits), math.inf if math.isnan(result.mean) else -result.mean


def _only_broken_by(one: Result, other: Result) -> list[str]:
    return [name for name in one.broken_limits if name not in other.broken_limits]


def _clearly_safer(one: Result, other: Result) -> bool:
    def crossed(result: Result) -> Array:
        excess = np.max([result.limits[n].excess for n in _only_broken_by(other, one)], axis=0)
        return np.asarray(np.heaviside(excess, 0))

    return Difference.of(one.name, other.name, crossed(other) - crossed(one)).verdict == "better"


def _on_returns(difference: Difference, wins: bool) -> str:
    name, rival = difference.name, difference.against
    if wins:
        return f"it beats the best rival, {rival}"
    if difference.verdict == "better":
        return f"{name} is ahead of {rival}, but not clearly of every rival"
    if difference.verdict == "worse":
        return f"{name} is worse than {rival}"
    if difference.verdict == "identical":
        return f"{name} does just as {rival} does"
    if difference.too_few:
        return f"there are too few episodes to show that {name} beats {rival}"
    return f"{name} does not clearly beat {rival}"


def _evidence(ours: Result, rival: Result, difference: Difference) -> Iterator[str]:
    share = abs(difference.mean / rival.mean) if rival.mean else math.nan
    yield (
        f"Mean return: {number(ours.mean)} against {number(rival.mean)}, a difference of"
        f" {signed(difference.mean, difference.mean_interval)} at {CONFIDENCE:.0%} confidence"
        f"{f', or {percent(share)}' if share < 1 else ''}."
        f" {ours.name} did better in {difference.wins:,} of {difference.episodes:,} episodes."
    )
    if (both := ours.finished & rival.finished).any():
        count = math.ceil(_WORST_SHARE * both.sum())
        own, theirs = (_shortfalls(each.returns[both], count) for each in (ours, rival))
        interval = mean_interval(own - theirs) if count >= _FEWEST_WORST else UNKNOWN
        yield (
            f"In {f'the {count:,} worst episodes' if count > 1 else 'the worst episode'} of each:"
            f" {number(own.mean())} against {number(theirs.mean())}, a difference of"
            f" {signed(own.mean() - theirs.mean(), interval)}."
        )
    for name, kept in ours.limits.items():
        allowed, doubt = kept.limit.chance, kept.interval[1]
        yield (
            f"{ours.name} {_KEEPING[kept.verdict]} the limit {name}: crossed in"
            f" {kept.count:,} of {kept.episodes:,} episodes, where {percent(allowed)} is allowed"
            + f" (its true rate may be up to {percent(doubt)})" * (kept.kept and doubt > allowed)
            + f"; by {rival.name} in {rival.limits[name].count:,}."
        )
    if ours.failures or rival.failures:
        yield f"Failed episodes: {ours.failures:,} against {rival.failures:,}."
    if ours.lost or rival.lost:
        yield f"Lost episodes, which count in no figure: {ours.lost:,} against {rival.lost:,}."
    if rival.is_random:
        yield "The only rival is random, which says little: compare with a real controller."


def _shortfalls(returns: Array, count: int) -> Array:
    """A number for each episode, whose mean is that of the `count` lowest returns."""
    threshold = np.sort(returns)[count - 1]
    spread: Array = threshold + np.minimum(returns - threshold, 0) * len(returns) / count
    return spread
