"""How far a run has come. Exploration and step sizes fade with that, and it ends the run at 1."""

import math
import time

from simhitch.training.evaluation import Evaluation
from simhitch.training.settings import Settings

_EVALUATIONS = 10
_STEPS_AN_EVALUATED_STEP = 6
_EXPLORING = 0.25, 0.7  # the part of a run that is stretched or cut short
_STILL_IMPROVING, _LEVELLED_OFF = 0.03, 0.003  # gains, as shares of the return
_SLOW, _FAST = 0.4, 3.0


class Schedule:
    """With `stop_early`, the planned steps are a first guess. Progress is slowed while evaluations
    improve, and hurried once they have levelled off.
    """

    def __init__(self, settings: Settings, steps: int, progress: float, deadline: float) -> None:
        self.progress = progress if settings.stop_early else steps / settings.steps
        self._settings, self._steps, self._deadline = settings, steps, deadline
        self._clock = time.monotonic()
        self._pace = 1.0
        self._evaluations: list[Evaluation] = []
        self._evaluate_at = steps + settings.steps // _EVALUATIONS

    @property
    def steps_left(self) -> int:
        if self.progress >= 1:
            return 0
        return self._settings.steps - self._steps * (not self._settings.stop_early)

    @property
    def is_evaluation_due(self) -> bool:
        return self._steps >= self._evaluate_at and self.progress < 1 - 0.5 / _EVALUATIONS

    def advance(self, steps: int) -> None:
        self._steps += steps
        pace = self._pace if self._pace > 1 or self.progress < _EXPLORING[1] else 1
        by_steps = pace * steps / self._settings.steps
        before, self._clock = self._clock, time.monotonic()
        by_clock = (1 - self.progress) * (self._clock - before) / max(self._deadline - before, 1e-9)
        self.progress = min(self.progress + max(by_steps, by_clock), 1)

    def note(self, evaluation: Evaluation | None) -> None:
        cost = evaluation.steps * _STEPS_AN_EVALUATED_STEP if evaluation else 0
        self._evaluate_at = self._steps + max(self._settings.steps // _EVALUATIONS, cost)
        self._evaluations += [evaluation] if evaluation else []
        if self._settings.stop_early and len(self._evaluations) > 2:
            self._pace = self._choose_pace() if self.progress >= _EXPLORING[0] else 1

    def _choose_pace(self) -> float:
        first, earlier, last = self._evaluations[0], self._evaluations[-3], self._evaluations[-1]
        gain, error = last.gain_over(earlier)
        # The lesser of the two, so that a constant in the reward hides no gain.
        size = min(abs(last.mean), 10 * abs(last.mean - first.mean) or math.inf)
        if gain > max(_STILL_IMPROVING * size, 2 * error):
            return _SLOW if math.isinf(self._deadline) else _SLOW**2
        is_sound = not (last.violations or any(map(last.is_worse_than, self._evaluations)))
        return _FAST if is_sound and abs(gain) + error <= _LEVELLED_OFF * size else 1
