"""Why a task gives a learner too little to go on."""

from collections.abc import Iterator, Sequence

import numpy as np

from simhitch.checking import Finding
from simhitch.checking.analysis.predictability import unexplained_reward
from simhitch.checking.analysis.terms import imbalance
from simhitch.checking.analysis.trajectories import Trajectory, only_reward
from simhitch.comparison.statistics import FEWEST_EPISODES, mean_interval
from simhitch.contract import Array
from simhitch.diagnosis.sampling import Sample
from simhitch.diagnosis.symptom import Symptom

_MOSTLY = 0.75
_FEWEST_STEPS = 100
_PERSISTENT_AT_RANDOM = 0.3  # random actions keep moving the state to either side of a goal
_NOTHING = "It learned nothing, because"
_SWAMPS = "reward-term-swamps"


def no_learning(own: Sample, random: Sample) -> Symptom | None:
    """The policy does no better than random actions on the same episodes; and why, if it shows."""
    shared = sorted(own.returns.keys() & random.returns.keys())
    ours, theirs = (np.array([each.returns[n] for n in shared]) for each in (own, random))
    gains = ours - theirs
    is_told = len(gains) >= FEWEST_EPISODES
    if is_told and (mean_interval(gains)[0] > 0 or _wins_mostly(gains)):
        return None
    if cause := _cause(own, random, is_told):
        return cause
    if not is_told:
        return None
    return Symptom(
        "no-learning",
        f"It did not learn to beat random actions: it returns {ours.mean():.4g}, and they return"
        f" {theirs.mean():.4g} on the same {len(gains):,} episodes",
        "`simhitch check` looks for a cause; if it finds none, try more --steps, or a reward that"
        " pays for progress",
    )


def unobserved_goal(own: Sample, random: Sample) -> Symptom | None:
    """A fit may miss the reward for other reasons, so it must miss it under both controllers."""
    if not own.numbered or any(each.is_wide for each in own.decisions.values()):
        return None
    found = unexplained_reward(own.trajectories)
    at_random = found and unexplained_reward(random.trajectories, _PERSISTENT_AT_RANDOM)
    if not (found and at_random and at_random.from_start):
        return None
    return Symptom(
        "goal-unobserved",
        f"The policy cannot see its goal: something that is not observed decides {found.share:.0%}"
        " of the reward's variance, from an episode's first step on, and it is not noise",
        "Add the goal or set point to the observation; `simhitch check` names the variable",
    )


def swamped_terms(own: Sample, findings: Sequence[Finding]) -> Iterator[Symptom]:
    """Among the simulator's metrics, or else as the check found in `info`."""
    ended = np.isfinite(own.episodes.get("return", ()))
    metrics = {
        name: own.episodes[f"metric.{name}"][ended] for name in own.spec.metrics if own.episodes
    }
    returns = np.array(list(own.returns.values()))
    found = [imbalance(metrics, returns, np.zeros(len(returns)))]
    found_before = [each.message for each in findings if each.kind == _SWAMPS]
    if told := next(filter(None, [*found, *found_before]), None):
        yield Symptom(
            _SWAMPS,
            f"One term of the reward swamps another: {told}",
            "If both are meant to count, divide each by its usual size",
        )


def _wins_mostly(gains: Array) -> bool:
    """Random actions can make a plant run away, and then no interval is narrow."""
    return bool((gains > 0).sum() > _MOSTLY * np.count_nonzero(gains) > 0)


def _cause(own: Sample, random: Sample, is_flat: bool) -> Symptom | None:
    played = own.trajectories + random.trajectories
    steps = sum(each.steps for each in played)
    if steps < _FEWEST_STEPS or not own.returns:
        return None
    others = random.whole
    pairs = [(each, others[number]) for number, each in own.whole.items() if number in others]
    pairs = [each for each in pairs if not _are_alike([each], "actions")]
    if _are_alike(pairs, "observations") and _are_alike(pairs, "rewards"):
        return Symptom(
            "action-ignored",
            f"{_NOTHING} the action has no effect: random actions gave the very same observations"
            " and rewards",
            "See that the simulation reads the action",
        )
    if (reward := only_reward(played)) is not None and own.returns.items() & random.returns.items():
        return Symptom(
            "reward-never-seen",
            f"{_NOTHING} no reward is ever seen: each of {steps:,} steps paid {reward:g}, under the"
            " policy and under random actions",
            "Pay for progress toward the goal, or start some episodes near it",
        )
    if _are_alike(pairs, "rewards"):
        return Symptom(
            "reward-ignores-action",
            f"{_NOTHING} the reward ignores the action: random actions earned the very same at"
            " every step",
            "Compute the reward from the state after the move, and see that any prize can be won",
        )
    if is_flat and not any(np.ptp(each.observations, axis=0).any() for each in played):
        return Symptom(
            "obs-constant",
            f"{_NOTHING} the observation is constant: it changed in none of {steps:,} steps",
            "Build the observation anew in every step",
        )
    return None


def _are_alike(pairs: Sequence[tuple[Trajectory, Trajectory]], part: str) -> bool:
    return bool(pairs) and all(np.array_equal(getattr(a, part), getattr(b, part)) for a, b in pairs)
