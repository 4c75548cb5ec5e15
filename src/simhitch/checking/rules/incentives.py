"""Rewards that pay for something other than the job."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from simhitch.checking.analysis import trajectories
from simhitch.checking.analysis.trajectories import Trajectory
from simhitch.checking.drivers.base import CONTRACT, GYMNASIUM
from simhitch.checking.experiments.search import greedy_episode
from simhitch.checking.findings import Finding, counted
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Intervention, Plan, trajectories_of
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.survey import steady_policies
from simhitch.checking.rule import Rule

_CONSTANT_EXTREMES = [Plan(policies.CORNER, seed, 60) for seed in range(1000, 1024)]
_LONGEST = 400
_MOST_SUCCESSES = 2
_SEARCHES = 2
_MOST_PAIRS = 6
_MOST_CYCLES = 3
_ROCKED_STEPS = 12


class QuittingPays(Rule):
    """An ending that is punished as a failure still gives the best return.

    When every step costs something, the learner ends the episode as soon as it can. Such episodes
    are held against a generous estimate of what good control would earn from the same start.
    """

    kind = "quitting-pays"
    severity = "warning"
    apis = (GYMNASIUM, CONTRACT)
    bad = "reward = -distance - 1.0 * crashed"
    fix = """
        reward = 1 - distance / farthest - 1.0 * crashed  # so that each step is worth having
        # or charge a failure more than all the remaining steps could cost
    """
    tries = "compared the returns of failures with what going on could earn"
    order = 7

    def experiment(self) -> Iterator[Finding]:
        played = _of_one_agent(self.harness, self.harness.episodes)
        if not any(each.rewards[-1] < 0 for each in trajectories.early_endings(_all(played))):
            return
        played += _of_one_agent(
            self.harness, [self.harness.play(plan) for plan in _CONSTANT_EXTREMES]
        )
        horizon = max(each.steps for each in _all(played))
        if found := trajectories.paying_quit(_all(played), horizon):
            quitter = found.trajectory
            yield self.finding(
                "reward",
                f"failing after {counted(quitter.steps, 'step')} returns {quitter.total:.3g},"
                f" with a last reward of {quitter.rewards[-1]:.3g}; going on for {horizon:,} steps"
                f" would return about {found.otherwise:.3g} at best",
                _episode_of(quitter, played),
                quitter.steps,
            )


class StallingPays(Rule):
    """An ending that is rewarded as a success gives a worse return than avoiding it.

    The learner hovers just short of the goal, and collects the pay for each step. It is found by
    playing a successful episode again, and turning aside before its end.
    """

    kind = "stalling-pays"
    severity = "warning"
    apis = (GYMNASIUM, CONTRACT)
    bad = "reward = 2.0 if arrived else 1 - distance  # and arriving ends the episode"
    fix = """
        reward = 2.0 if arrived else -distance  # so that no step is worth waiting for
        # or let the episode go on after success
    """
    explained_by = ("reward-repeated",)
    tries = "turned aside just before each rewarded ending"
    order = 7

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        for episode, success in harness.once(_successes):
            forks = dict.fromkeys(max(step, 1) for step in (success.steps - 1, success.steps // 2))
            for step, policy in product(forks, (policies.ZERO, *steady_policies(harness))):
                intervention = Intervention(policy, steps=range(step, _LONGEST + 1))
                stalled = harness.play(
                    episode.plan._replace(steps=_LONGEST, intervention=intervention)
                )
                if stalled.trajectory and trajectories.stalling_pays(success, stalled.trajectory):
                    message = f"{_finishing(success)}; stopping short of that returns"
                    message += f" {stalled.trajectory.total:.3g} in {stalled.steps:,} steps"
                    yield self.finding("reward", message, stalled, stalled.steps)
                    return


class RewardCycle(Rule):
    """A loop back to the same observation pays, and beats finishing.

    The learner goes round for ever. Progress that is paid without its sign, and a prize that can
    be taken again, are the usual causes. A loop that is found is played to the end of the episode.
    Where no ending is rewarded, the loop may be the job, and nothing is said.
    """

    kind = "reward-cycle"
    severity = "warning"
    apis = (GYMNASIUM, CONTRACT)
    bad = "reward = abs(progress - before)"
    fix = "reward = progress - before  # going back costs what going on paid; pay a prize once"
    explained_by = ("reward-repeated", "stalling-pays")
    tries = "played actions by turns, and repeated the loops that paid"
    order = 7

    def experiment(self) -> Iterator[Finding]:
        for episode, success in self.harness.once(_successes):
            played = _of_one_agent(self.harness, [episode, *self._wandering(episode)])
            cycles = [(c, e) for e, each in played if (c := trajectories.paying_cycle(each))]
            cycles.sort(key=lambda each: each[0].gain / (each[0].start - each[0].end))
            for (start, end, gain), source in cycles[:_MOST_CYCLES]:
                script = policies.scripted("looping", source.levels[:end], repeat_from=start)
                looped = self.harness.play(Plan(script, episode.plan.seed, _LONGEST))
                course = looped.trajectory
                if course and not course.terminated and trajectories.beats(course, success):
                    yield self.finding(
                        "reward",
                        f"steps {start + 1} to {end} lead back to the same observation and earn"
                        f" {gain:.3g}. Repeating them returns {course.total:.3g}, whereas"
                        f" {_finishing(success)}",
                        looped,
                        looped.steps,
                    )
                    return

    def _wandering(self, success: Episode) -> Iterator[Episode]:
        """From the same start: at random, and to and fro at places along the way to success."""
        harness, seed, levels = self.harness, success.plan.seed, success.levels
        for policy in (policies.RANDOM, policies.EXTREME):
            yield harness.play(Plan(policy, seed, _LONGEST // 4))
        rng = np.random.default_rng(0)
        steady = [each.levels(rng, len(levels[0]), 0) for each in steady_policies(harness)]
        paid = int(np.argmax([timestep.reward for timestep in success.timesteps[:-1]]))
        for step in {0, len(levels) // 2, paid}:
            pairs = [(1 - levels[step - 1], levels[step - 1]), *combinations(steady, 2)]
            for pair in pairs[: _MOST_PAIRS + 1]:
                script = policies.scripted("alternating", [*levels[:step], *pair], repeat_from=step)
                yield harness.play(Plan(script, seed, step + _ROCKED_STEPS))


Played = list[tuple[Episode, Trajectory]]


def _successes(harness: Harness) -> Played:
    """The shortest episodes with a rewarded ending, if any other step pays at all."""
    played = _of_one_agent(harness, harness.repeatable_episodes())
    if not any((each.running_rewards > 0).any() for each in _all(played)):
        return []
    if len({reward for each in _all(played) for reward in each.rewards}) > 1:
        played += _of_one_agent(harness, [harness.play(plan) for plan in _CONSTANT_EXTREMES])
        if not trajectories.successes(_all(played)):
            played += _of_one_agent(
                harness, [greedy_episode(harness, seed) for seed in range(_SEARCHES)]
            )
    found = sorted(trajectories.successes(_all(played)), key=lambda each: each.steps)
    avoidable = [each for each in found if each.steps > 2] or found
    return [(_episode_of(each, played), each) for each in avoidable[:_MOST_SUCCESSES]]


def _of_one_agent(harness: Harness, episodes: list[Episode]) -> Played:
    return trajectories_of(episodes) if all(len(e.spaces) <= 1 for e in harness.opening) else []


def _all(played: Played) -> list[Trajectory]:
    return [trajectory for _, trajectory in played]


def _episode_of(trajectory: Trajectory, played: Played) -> Episode:
    return next(episode for episode, each in played if each is trajectory)


def _finishing(success: Trajectory) -> str:
    return f"finishing in {counted(success.steps, 'step')} returns {success.total:.3g}"
