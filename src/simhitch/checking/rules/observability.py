"""Whether the observation tells the agent what it needs."""

import reprlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from simhitch.checking.analysis import predictability
from simhitch.checking.analysis.trajectories import Trajectory
from simhitch.checking.drivers.base import CONTRACT, GYMNASIUM, MULTI_AGENT, PARALLEL, RLLIB
from simhitch.checking.experiments import forks, hidden
from simhitch.checking.experiments.hidden import Hidden
from simhitch.checking.findings import Finding, Severity
from simhitch.checking.inspection.values import numbers
from simhitch.checking.playing import policies
from simhitch.checking.playing.episodes import Episode, Plan, trajectories_of
from simhitch.checking.playing.harness import Harness, NotTriedError
from simhitch.checking.rule import Rule
from simhitch.contract import Array

_SIMULTANEOUS = (GYMNASIUM, PARALLEL, RLLIB, CONTRACT)
_DECISIVE = 0.1
_LATER = 6
_FEWEST_STEPS = 200
_LAG_FORKS = 40
_LAG_ANSWERS = 16
_MOST_AGENTS = 6
_RANDOM_EPISODES = [Plan(policies.RANDOM, seed, 36) for seed in range(2000, 2020)]


class GoalUnobserved(Rule):
    """Something drawn by chance decides the reward, and is not observed.

    The policy can then only aim at the average goal. Each variable that is drawn is given another
    episode's value. It is named if that changes no observation, changes which actions earn more,
    and cannot be read from the observation. Where the variables are out of reach, a
    reward that no fit explains from the first step on gives a note.
    """

    kind = "goal-unobserved"
    severity = "warning"
    apis = _SIMULTANEOUS
    bad = "return np.float32([self.current]), -abs(self.current - self.reference), ..."
    fix = "observation = np.float32([self.current, self.reference])  # and widen the space"
    explained_by = ("obs-constant", "obs-wrong-agent", "reward-ignores-action", "action-ignored")
    tries = "gave each variable that reset() draws the value from another episode"
    order = 6

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        if harness.inner is None:
            found = predictability.unexplained_reward(_surveyed(harness))
            if found and found.from_start:
                message = f"the observations and actions leave {found.share:.0%} of the reward's"
                message += " variance unexplained, from the first step on, and it is not noise"
                yield self.finding("obs", message, harness.opening[0], 1, severity="note")
            return
        for variable in self._candidates() if _entry_names(harness) else ():
            if variable.reordered < _DECISIVE:
                continue
            values, observations = hidden.samples(harness, variable)
            is_narrow = (
                np.count_nonzero(np.ptp(observations, axis=0)) <= predictability.MOST_ENTRIES
            )
            if is_narrow and not predictability.is_predictable(values, observations):
                yield self.finding(
                    variable.path,
                    f"{variable.path} is drawn by chance, and no observation shows it:"
                    f" {_evidence(variable)}",
                    variable.episode,
                    variable.step,
                    location=harness.assignment(variable.path),
                )
                return

    def _candidates(self) -> Iterator[Hidden]:
        harness = self.harness
        yield from harness.once(_hidden_at_start)
        if predictability.unexplained_reward(_surveyed(harness), persistence=0.4):
            later = harness.once(_hidden_later)
            yield from (each for each in later if hidden.is_exogenous(harness, each))


class ObservationConstant(Rule):
    """The observation, or a part of it, never changes while the state does.

    The policy is blind to that state. Writing into a copy, and reading a value only in `reset`,
    are the usual causes. It is an error if nothing in the observation changes, although actions
    have lasting effects; but a note where agents take turns, since a move may be a secret. A part
    is named only if something unobserved moves the reward, since a constant of the plant does no
    harm.
    """

    kind = "obs-constant"
    severity = "warning"
    apis = _SIMULTANEOUS
    bad = "vector[[4, 5, 6, 7]][self.alarms] = 1  # a list as an index makes a copy"
    fix = "vector[4:8][self.alarms] = 1  # and build the observation anew in every step"
    explained_by = ("obs-wrong-agent", "reward-repeated")
    tries = "looked for entries of the observation that never change"
    order = 6

    def experiment(self) -> Iterator[Finding]:
        harness, played = self.harness, _surveyed(self.harness)
        steps = sum(each.steps for each in played)
        if steps < _FEWEST_STEPS:
            return
        frozen = np.all([np.ptp(each.observations, axis=0) == 0 for each in played], axis=0)
        if frozen.all():
            episodes = sorted(harness.repeatable_episodes(), key=_has_one_reward)
            if found := forks.lasting_effect(harness, episodes, steps=_FEWEST_STEPS):
                message = f"the observation changed in none of {steps:,} steps, although one other"
                message += f" action still changes the reward {forks.LASTING} steps later"
                severity: Severity = "note" if _takes_turns(found[0]) else "error"
                yield self.finding("obs", message, *found, severity=severity)
        elif frozen.any() and (names := _entry_names(harness)):
            frozen &= np.array([bool(name) for name in names])
            starts = np.array([each.observations[0] for each in played])
            entries, evidence = self._dead(frozen, starts, played) if frozen.any() else ([], "")
            if len(entries):
                where = _joined([names[each] for each in entries])
                message = f"{where} changed in none of {steps:,} steps, although {evidence}"
                yield self.finding(where, message, harness.opening[0], harness.opening[0].steps)

    def _dead(self, frozen: Array, starts: Array, played: list[Trajectory]) -> tuple[Any, str]:
        """The entries that should have shown something, and what that is."""
        harness = self.harness
        constant = frozen & (np.ptp(starts, axis=0) == 0)
        blank = constant & (starts[0] == 0)
        for variable in self._hidden(constant.any()):
            dead = constant if variable.changes else blank
            if variable.changes and not dead.any():
                dead = frozen & _copies(*hidden.samples(harness, variable))
            if dead.any() and (variable.changes or variable.reordered >= _DECISIVE):
                return np.flatnonzero(dead), f"{variable.path} matters: {_evidence(variable)}"
        if blank.any() and (found := predictability.unexplained_reward(played)):
            evidence = f"something unobserved decides {found.share:.0%} of the reward's variance"
            return np.flatnonzero(blank), evidence
        return [], ""

    def _hidden(self, also_later: bool) -> Iterator[Hidden]:
        if self.harness.inner is not None:
            yield from self.harness.once(_hidden_at_start)
            if also_later:
                yield from self.harness.once(_hidden_later)


class ObservationLagged(Rule):
    """`step` returns the observation from before the action.

    The policy always acts on old news, and overshoots. It is found when another action changes the
    reward at once, and the observation only a step later. A cost of the action itself, and a
    position that follows a hidden speed, are told apart from that.
    """

    kind = "obs-lagged"
    severity = "warning"
    apis = (GYMNASIUM, PARALLEL, RLLIB)
    bad = """
        observation = self.observe()
        self.move(action)
    """
    fix = """
        self.move(action)
        observation = self.observe()  # last
    """
    tries = "changed one action, and noted when the observation answered"
    order = 6

    def experiment(self) -> Iterator[Finding]:
        self.harness.require_repeatable()
        answers, example = [], None
        for seed in range(_LAG_FORKS):
            step, gaps = 3 + seed % 10, []
            for mirrored in (False, True):
                episode, other = (self._played(seed, step, level, mirrored) for level in (0, 1))
                low, high = episode.trajectory, other.trajectory
                if not (low and high) or min(low.steps, high.steps) < step:
                    continue
                if not np.array_equal(low.observations[step], high.observations[step]):
                    return
                if low.steps == high.steps == step + 2:
                    answers.append(abs(high.observations[-2:] - low.observations[-2:]))
                gaps.append((high.rewards[step - 1] - low.rewards[step - 1], episode, other))
            # A cost of the action itself is the same, wherever earlier actions have led.
            if len(gaps) == 2 and not np.isclose(gaps[0][0], gaps[1][0], 1e-3, 1e-5):
                example = example or (step, *max(gaps, key=lambda each: abs(each[0]))[1:])
            if example and len(answers) >= _LAG_ANSWERS:
                break
        if example and answers and self._is_late(*np.mean(answers, axis=0)):
            step, episode, other = example
            before, after = episode.timesteps[step].reward, other.timesteps[step].reward
            message = f"another action at step {step} changes that step's reward from {before:.3g}"
            message += f" to {after:.3g}, but the observation only at step {step + 1}"
            yield self.finding("obs", message, episode, step)

    def _played(self, seed: int, step: int, level: int, mirrored: bool) -> Episode:
        """Random actions, or their opposites, and then one extreme between middling ones."""

        def levels(rng: np.random.Generator, size: int, number: int) -> Array:
            if number + 2 < step:
                return np.asarray(abs(mirrored - rng.random(size)))
            return np.full(size, level if number + 1 == step else 0.5)

        return self.harness.play(Plan(policies.Policy("scripted", levels), seed, step + 2))

    def _is_late(self, answer: Array, next_answer: Array) -> bool:
        """Whether an entry answers in full a step late, and stands still in the first step."""
        starts = [each.observations[:3] for each in _surveyed(self.harness) if each.steps > 1]
        first, second = abs(np.diff(starts, axis=1)).mean(axis=0)
        answers = answer > 0
        is_whole = (next_answer < 1.3 * answer)[answers].any()
        return bool(is_whole and (first < 0.6 * second)[answers].all())


class ObservationOfAnotherAgent(Rule):
    """An agent is shown another's observation.

    It cannot see what it does. It is found when an agent's action has a lasting effect on its
    reward and none on its observation, which follows a like agent's action instead. If that agent
    moves its reward too, the view may be meant, and this is a warning.
    """

    kind = "obs-wrong-agent"
    apis = MULTI_AGENT
    bad = "return {agent: self.observe(self.agents[0]) for agent in self.agents}"
    fix = "return {agent: self.observe(agent) for agent in self.agents}"
    tries = "changed one agent's actions, and noted whose observation answered"
    order = 6

    def experiment(self) -> Iterator[Finding]:
        episodes = self.harness.repeatable_episodes()[: len(self.harness.opening)]
        mappers = {agent: each for e in episodes[:2] for agent, each in e.mappers.items()}
        agents = list(mappers)[:_MOST_AGENTS]
        for agent in agents:
            if self._answers(episodes, agent, agent, "observations"):
                continue
            own = forks.lasting_effect(self.harness, episodes, agent, agent)
            for other in agents if own else ():
                if other == agent or mappers[other].space != mappers[agent].space:
                    continue
                if own and forks.lasting_effect(
                    self.harness, episodes, other, agent, "observations"
                ):
                    is_coupled = self._answers(episodes, other, agent, "rewards")
                    yield self.finding(
                        "obs",
                        f"the actions of {agent} change its reward and never its observation,"
                        f" which follows the actions of {other}",
                        *own,
                        agent=agent,
                        severity="warning" if is_coupled else "error",
                    )
                    return

    def _answers(self, episodes: list[Episode], actor: Any, agent: Any, part: str) -> bool:
        return any(
            forks.differing_steps(
                episode,
                forks.fork(self.harness, episode, intervention, forks.FOLLOWED_STEPS),
                agent,
                part,
            )
            for episode, intervention in zip(
                episodes, forks.interventions(agent=actor) * 2, strict=False
            )
        )


class StateUnobserved(Rule):
    """The next observation depends on state that the present one does not show.

    A speed that is not measured and a dead time are the usual cases, and both may be meant. A
    policy then needs a memory. It is found when the earlier steps make the next observation
    several times easier to predict.
    """

    kind = "state-unobserved"
    severity = "note"
    apis = (GYMNASIUM, CONTRACT)
    bad = "observation = np.float32([self.position])"
    fix = "observation = np.float32([self.position, self.speed])  # or give the policy a memory"
    explained_by = ("obs-lagged", "obs-constant", "obs-aliased")
    tries = "predicted the next observation with and without the earlier steps"
    order = 8

    def experiment(self) -> Iterator[Finding]:
        harness, names = self.harness, _entry_names(self.harness)
        if not names or any(len(each.spaces) > 1 for each in harness.opening):
            return
        played = trajectories_of([harness.play(plan) for plan in _RANDOM_EPISODES])
        if found := predictability.useful_memory([each for _, each in played]):
            where = names[found.entry] or "obs"
            message = f"the observation and action predict the next {where} to within"
            message += f" {found.error:.2g}, but with the earlier steps to within"
            message += f" {found.error_with_history:.2g}: a policy needs a memory"
            yield self.finding(where, message, played[0][0], played[0][0].steps)


def _surveyed(harness: Harness) -> list[Trajectory]:
    return [each for _, each in trajectories_of(harness.episodes)]


def _takes_turns(episode: Episode) -> bool:
    first, second = (set(each.acting) for each in episode.timesteps[:2])
    return first.isdisjoint(second)


def _has_one_reward(episode: Episode) -> bool:
    return len({timestep.reward for timestep in episode.timesteps[1:]}) < 2


def _hidden_later(harness: Harness) -> list[Hidden]:
    harness.once(_hidden_at_start)
    return list(hidden.hidden_variables(harness, _LATER))


def _hidden_at_start(harness: Harness) -> list[Hidden]:
    harness.require_repeatable()
    if harness.always_fresh:
        raise NotTriedError("episodes depend on earlier ones, so none can be compared")
    return list(hidden.hidden_variables(harness, 0))


def _entry_names(harness: Harness) -> list[str]:
    """One for each column of a trajectory's observations; none if those are only checksums."""
    played = trajectories_of(harness.episodes)
    return played[0][0].entry_names if played else []


def _evidence(variable: Hidden) -> str:
    own, other = map(_shown, variable.values)
    usual, changed = variable.rewards
    return (
        f"with {other} in place of {own}, every observation is the same, and step"
        f" {variable.step} pays {changed:.3g} in place of {usual:.3g}"
    )


def _shown(value: Any) -> str:
    texts = [f"{each:.3g}" for each in numbers(value)]
    return ", ".join(texts[:4] + ["..."] * (len(texts) > 4)) or reprlib.repr(value)


def _copies(values: Array, observations: Array) -> Array:
    """Which entries of the first observation are the variable, in some unit."""
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(values.T, observations.T)[: values.shape[1], values.shape[1] :]
    return np.asarray((abs(correlations) > 0.999).any(axis=0))


def _joined(names: list[str]) -> str:
    """With neighbours as a slice: obs[4:8]."""
    parts = []
    for stem, group in groupby(names, lambda name: name.rpartition("[")[0]):
        members = list(group)
        indices = [each.rpartition("[")[2][:-1] for each in members]
        is_run = len(members) > 1 and all(map(str.isdigit, indices))
        if is_run and int(indices[-1]) - int(indices[0]) == len(members) - 1:
            members = [f"{stem}[{indices[0]}:{int(indices[-1]) + 1}]"]
        parts += members
    return ", ".join(parts)
