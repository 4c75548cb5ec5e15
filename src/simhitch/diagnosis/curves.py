"""What the learning curve says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simhitch.comparison.statistics import FEWEST_EPISODES, mean_interval
from simhitch.contract import Array
from simhitch.diagnosis.sampling import Sample
from simhitch.diagnosis.symptom import Symptom

Points = Sequence[tuple[int, float]]

_NOTABLE = 0.1  # of the return, or of all that was gained if that is less
_CONSTANT_UNTIL, _FLAT_UNTIL = 0.1, 0.5  # shares of the run
_FEWEST_EPISODES = 30
_FEWEST_POINTS = 3


@dataclass(frozen=True)
class LearningCurve:
    steps: int
    episodes: int
    training: Points
    """Step counts, each with the mean return of the exploring episodes that had just ended."""
    evaluations: Points = ()
    """The same, of the policy as it would be deployed."""

    def between(self, points: Points, start: float, end: float = 1) -> Array:
        """The returns within these shares of the run."""
        return np.array([mean for at, mean in points if start < at / self.steps <= end])

    def is_notable(self, gain: float, level: float) -> bool:
        first = min(mean for _, mean in (*self.training[:1], *self.evaluations[:1]))
        return gain > _NOTABLE * min(abs(level), abs(level - first)) > 0


def early_warning(
    curve: LearningCurve, progress: float, has_limits: bool = False
) -> Symptom | None:
    """Whether a run that has come so far, from 0 to 1, looks hopeless.

    Where there are limits, a return that does not rise may be the price of keeping them.
    """
    returns = np.array([mean for _, mean in (*curve.training, *curve.evaluations)])
    if progress >= 1 or curve.episodes < _FEWEST_EPISODES or len(curve.training) < _FEWEST_POINTS:
        return None
    if progress >= _CONSTANT_UNTIL and np.allclose(returns, returns[0], 1e-9, 0):
        return Symptom(
            "reward-never-seen",
            f"All {curve.episodes:,} episodes so far have returned {returns[0]:.4g}, so there is"
            " nothing to learn from",
            "Consider stopping, and pay for progress or start some episodes near the goal",
        )
    early, late = curve.between(curve.training, 0, 0.5), curve.between(curve.training, 0.5)
    if has_limits or progress < _FLAT_UNTIL or min(len(early), len(late)) < _FEWEST_POINTS:
        return None
    latest = max([late.mean(), *curve.between(curve.evaluations, 0.75)])
    if latest > min(early[0] + 2 * late.std(), mean_interval(early)[1] + late.std()):
        return None
    return Symptom(
        "no-learning",
        f"The return has not risen in {curve.steps:,} steps: it began at {early[0]:.4g}, and is"
        f" {late.mean():.4g}",
        "Consider stopping; `simhitch check` looks for the cause",
    )


def still_improving(curve: LearningCurve) -> Symptom | None:
    for points in (curve.evaluations, curve.training):
        before, last = curve.between(points, 0.5, 0.75), curve.between(points, 0.75)
        if len(before) and len(last) > 1:
            break
    else:
        return None
    level = last[len(last) // 2 :].mean()
    is_rising = level > last[: len(last) // 2].mean() and last.min() > np.median(before)
    if not (is_rising and curve.is_notable(last.mean() - before.max(), level)):
        return None
    return Symptom(
        "still-improving",
        f"It was still improving when it stopped: from {before[-1]:.4g} to {level:.4g} in the last"
        " quarter of the run",
        f"Go on with --resume --steps {2 * curve.steps}",
    )


def deployment_gap(curve: LearningCurve, own: Sample) -> Symptom | None:
    trained = curve.between(curve.training, 0.75)
    returns = np.array(list(own.returns.values()))
    if len(trained) < _FEWEST_POINTS or len(returns) < FEWEST_EPISODES:
        return None
    at_best = max([mean_interval(returns)[1], *(mean for _, mean in curve.evaluations)])
    if not curve.is_notable(mean_interval(trained)[0] - at_best, trained.mean()):
        return None
    return Symptom(
        "deployment-gap",
        f"The deployed policy returns {returns.mean():.4g}, but with the noise of exploration it"
        f" returned {trained.mean():.4g}",
        "It relies on chance, as to get unstuck: observe what tells those states apart, or train"
        " for longer",
    )
