"""How episodes end, or fail to."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from simhitch.checking.drivers.base import RAW
from simhitch.checking.experiments.perturbations import clock_jumps
from simhitch.checking.findings import OUT_OF_TIME, Finding
from simhitch.checking.inspection.locations import attribute
from simhitch.checking.inspection.values import difference
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.playing.harness import NotTriedError
from simhitch.checking.rule import Rule
from simhitch.contract import Array

_ENDLESS = 5000
_ENDLESS_UNSEEN = 20_000  # where no clock can be put forward
_FEWEST_EPISODES = 3
_LONGEST_GAME = 12  # a short game has a longest course, and that is no time limit
_CHANCE = 5e-3


class ResetInsideStep(Rule):
    """`step` calls `reset`.

    The final observation is then the first of a new episode, so the learner values the wrong
    state; and the caller resets again.
    """

    kind = "reset-inside-step"
    apis = RAW
    bad = """
        if terminated:
            self.reset()
    """
    fix = "return observation, reward, terminated, truncated, {}  # the caller resets"

    def watch(self, episode: Episode) -> Iterator[Finding]:
        if timestep := next((each for each in episode.timesteps if each.reset_at), None):
            message = "step() calls reset()"
            yield self.finding("step", message, episode, timestep.step, location=timestep.reset_at)


class TimeoutAsTerminated(Rule):
    """A step limit that the agent cannot observe is reported as a termination.

    The learner then takes the future to be worth nothing, in states that look like any other. A
    limit shows as many different episodes that stop at one step, or when a clock inside the
    environment is put forward. If the observation shows the end coming, terminating is right.
    """

    kind = "timeout-as-terminated"
    severity = "warning"
    bad = "return observation, reward, self.steps >= limit, False, {}"
    fix = "return observation, reward, failed, self.steps >= limit, {}  # or observe the time left"
    mending = "They read old gym's `done` as a time limit if `info` says so."
    tries = "compared the episodes' lengths, and put the environment's clocks forward"
    order = 3

    def experiment(self) -> Iterator[Finding]:
        whole = [each for each in self.harness.episodes if each.timesteps and not each.failure]
        for episode in whole:
            if episode.timesteps[-1].cut_off and episode.timesteps[-1].terminated:
                message = "`done` is set at a time limit, which only a private entry of info tells"
                yield self.finding("terminated", message, episode, episode.steps)
                return
        distinct = {(each.plan.policy.name, repr(each.actions(8))): each for each in whole[::-1]}
        played = sorted(distinct.values(), key=_length, reverse=True)
        if len(played) < _FEWEST_EPISODES or _length(played[0]) < 2:
            return
        limit = _length(played[0])
        if at_limit := _stopped_by_limit(played):
            if all(map(_terminates, at_limit)) and not _shows_time(at_limit, limit):
                message = f"every episode that reaches step {limit} is terminated there"
                message += ", and the observation does not show that coming"
                yield self._found(message, at_limit[-1], limit)
        elif not played[0].driver.horizon and not self.harness.unrepeatable:
            longest = played[:_FEWEST_EPISODES]
            if not _shows_time(longest, _length(longest[-1])):
                yield from self._by_jump(played[0])

    def _by_jump(self, episode: Episode) -> Iterator[Finding]:
        for clock, jumped in clock_jumps(self.harness, episode):
            if jumped.ended and _terminates(jumped):
                ending, usual = (
                    jumped.timesteps[_length(jumped)],
                    episode.timesteps[_length(jumped)],
                )
                if difference(ending.observations, usual.observations) is None:
                    message = f"a limit on {clock}, which is not observed, terminates the episode"
                    yield self._found(message, location=attribute(self.harness.inner, clock))
                    return

    def _found(self, message: str, *when: Any, **details: Any) -> Finding:
        details |= {"seen": "terminated", "declared": "truncated", "mended": False}
        return self.finding("terminated", message, *when, **details)


class NeverEnds(Rule):
    """Under some simple policy, no end flag is ever set.

    Evaluation by episodes then never returns, and training sees one start. It is found when an
    episode outlasts 5,000 steps, and putting the environment's clocks forward does not end it.
    """

    kind = "never-ends"
    severity = "warning"
    bad = "return observation, reward, crashed, False, {}"
    fix = """
        return observation, reward, crashed, self.steps >= 500, {}
        # or, with simhitch: --set horizon=500
    """
    tries = "played on in every episode that had not ended"
    order = 4

    def experiment(self) -> Iterator[Finding]:
        unfinished = [
            e for e in self.harness.episodes if e.timesteps and not (e.ended or e.failure)
        ]
        longest = max((each.steps for each in self.harness.episodes if each.ended), default=0)
        by_policy = {e.plan.policy.name: e for e in sorted(unfinished, key=lambda e: e.steps)}
        for episode in reversed(by_policy.values()):
            is_cut_short = episode.steps == episode.plan.steps <= max(longest, 250)
            if episode.driver.horizon or self.harness.factory.horizon or is_cut_short:
                continue
            jumps = [jumped for _, jumped in clock_jumps(self.harness, episode)]
            if any(each.ended for each in jumps):
                continue
            is_sure = not self.harness.factory.outside and not any(each.failure for each in jumps)
            steps = _ENDLESS if is_sure else _ENDLESS_UNSEEN
            if self._outlasts(episode, steps):
                policy = episode.plan.policy.name
                message = f"under {policy} actions, no end flag is set in {steps:,} steps"
                yield self.finding("step", message, episode, steps)
                return

    def _outlasts(self, episode: Episode, steps: int) -> bool:
        if episode.steps < steps:
            episode = self.harness.play(episode.plan._replace(steps=steps), keep=False)
        if episode.ended or episode.failure:
            return False
        if episode.steps < steps:
            raise NotTriedError(f"{OUT_OF_TIME} after {episode.steps:,} steps")
        return True


def _length(episode: Episode) -> int:
    """The steps up to the last decision. An AEC episode's last, empty turns do not count."""
    return next(
        (timestep.step + 1 for timestep in reversed(episode.timesteps) if timestep.acting), 0
    )


def _terminates(episode: Episode) -> bool:
    return any(timestep.terminated for timestep in episode.timesteps[_length(episode) :])


def _stopped_by_limit(longest_first: Sequence[Episode]) -> list[Episode]:
    """The longest episodes, if so many are just as long that it is no accident."""
    limit = _length(longest_first[0])
    at_limit = [each for each in longest_first if _length(each) == limit]
    earlier = [_length(each) for each in longest_first if each.ended and _length(each) < limit]
    if not all(each.ended for each in at_limit) or (earlier and limit < _LONGEST_GAME):
        return []
    just_before = sum(length >= limit - 3 for length in earlier)
    hazard = (just_before + 0.5) / (just_before + len(at_limit) + 1)
    return at_limit if hazard ** len(at_limit) < _CHANCE else []


def _shows_time(episodes: Sequence[Episode], limit: int) -> bool:
    """Whether some agent can tell its last decision before `limit` from its earlier ones."""
    courses: dict[tuple[Any, str], list[Array]] = {}
    labels = set()
    for episode in episodes:
        for leaf in episode.leaves.fitting:
            steps, values = leaf.by_shape.get(leaf.shape, ([], np.empty(0)))
            count = sum(step < limit for step in steps)
            if count > 1 and steps[count - 1] >= limit - len(episode.spaces):
                course = values[:count].reshape(count, -1).astype(float)
                courses.setdefault((leaf.agent, leaf.where), []).append(course)
                labels |= {leaf.where} if leaf.kind == "Discrete" else set()
    return not courses or any(
        _stands_out(each) or _is_dial(each) or (where in labels and _has_own_labels(each))
        for (_, where), each in courses.items()
    )


def _stands_out(courses: list[Array]) -> bool:
    """Whether an element, or a total over them, ends beyond all that it was well before."""
    featured = [np.c_[each, abs(each).sum(1), (each != 0).sum(1)] for each in courses]
    last = np.array([each[-1] for each in featured])
    before = np.concatenate([each[: -1 - len(each) // 20] for each in featured])
    return bool(((last.min(0) > before.max(0)) | (last.max(0) < before.min(0))).any())


def _has_own_labels(courses: list[Array]) -> bool:
    before = np.concatenate([each[:-1] for each in courses])
    return not np.isin([each[-1] for each in courses], before).any()


def _is_dial(courses: list[Array]) -> bool:
    """Whether two elements are the sine and cosine of a time that goes round at most once."""
    first = courses[0]
    if any(each.shape != first.shape for each in courses):
        return False
    timed = np.isclose(courses, first).all(axis=(0, 1)) & (np.ptp(first, axis=0) > 0)
    for pair in combinations(np.flatnonzero(timed)[:8], 2):
        hands = first[:, pair]
        is_circle = np.allclose(np.hypot(*hands.T), np.hypot(*hands[0]), rtol=1e-3)
        if is_circle and not np.isclose(hands[:-1], hands[-1], atol=1e-5).all(axis=1).any():
            return True
    return False
