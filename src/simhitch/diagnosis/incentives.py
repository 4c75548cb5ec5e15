"""A policy that earns its reward, and does not do the job."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from simhitch.checking.analysis.trajectories import Trajectory, beats, paying_cycle, successes
from simhitch.contract import Array, Controller, Rows, Simulator, Values
from simhitch.diagnosis.sampling import Sample, Sampler
from simhitch.diagnosis.symptom import Symptom
from simhitch.encoding.codec import ActionCodec
from simhitch.policy import Policy

_NEARLY_ALL = 0.8
_LOW = 0.25  # a penalty lies within this share of the lowest rewards
_STILL = 0.1  # of the largest move
_IDLE_PAY = 0.25  # of the policy's pay for a step; standing still earns less where moving is paid
_HOLDS = (np.inf, np.inf, 3, np.inf, 10)
_REPEATS = 100


def quitting(own: Sample, random: Sample) -> Symptom | None:
    """It fails far sooner than random actions do, and earns more by that."""
    episodes, others = list(own.whole.values()), random.trajectories
    if not episodes or not others:
        return None
    running = np.concatenate([each.running_rewards for each in episodes + others])
    quits = [
        e
        for e in episodes
        if e.terminated and (running <= e.rewards[-1]).sum() < _LOW * len(running)
    ]
    if len(quits) < _NEARLY_ALL * len(episodes):
        return None
    steps, total = _means(quits)
    longer = [each for each in others if each.steps > 2 * steps]
    if len(longer) < len(others) / 10 or not total > _means(longer)[1]:
        return None
    return Symptom(
        "quitting-pays",
        f"It learned to end the episode early: it fails after {steps:.3g} steps and returns"
        f" {total:.3g}, since going on costs more. Random actions that last"
        " {:.0f} steps return {:.3g}".format(*_means(longer)),
        "Pay something for each step, or charge a failure more than the remaining steps would cost",
    )


def not_finishing(sampler: Sampler, policy: Policy, own: Sample, random: Sample) -> Symptom | None:
    """There is a rewarded ending, and the policy earns more from the same start by avoiding it."""
    paid = {number: each for number, each in own.whole.items() if each.running_rewards.sum() > 0}
    if not paid or len(paid) < _NEARLY_ALL * len(own.whole):
        return None
    explorer = _Explorer(sampler.simulator, policy, sampler.seed)
    played = sampler.play(explorer, list(paid) * _REPEATS).numbered + random.numbered
    pool = [*paid.values(), *(each for _, each in played)]
    finished = set(map(id, successes(pool)))
    pairs = [(each, paid[n]) for n, each in played if id(each) in finished and n in paid]
    if not pairs:
        return None
    success, avoiding = min(pairs, key=lambda pair: pair[0].steps)
    prompt = sum(id(each) in finished and each.steps <= 2 * success.steps for each in paid.values())
    if prompt > len(paid) / 2 or not _avoids(avoiding, success):
        return None
    evidence = (
        f"it returns {avoiding.total:.3g} in {avoiding.steps:,} steps, whereas finishing in"
        f" {success.steps:,} from the same start returns {success.total:.3g}"
    )
    if _idle_pay(pool) < _IDLE_PAY * avoiding.rewards.mean():
        loop = paying_cycle(avoiding)
        pay = f", earning {loop.gain:.3g} every {loop.end - loop.start} steps" if loop else ""
        return Symptom(
            "reward-cycle",
            f"It learned to run in a cycle{pay}: {evidence}",
            "Make going back cost what going on paid, and pay each prize once",
        )
    return Symptom(
        "stalling-pays",
        f"It learned to stall short of the goal: {evidence}",
        "Make each step cost something, or let the episode go on after success",
    )


def _means(trajectories: Sequence[Trajectory]) -> tuple[float, float]:
    """The mean length, and the mean return."""
    steps, total = np.mean([(each.steps, each.total) for each in trajectories], axis=0)
    return float(steps), float(total)


def _avoids(own: Trajectory, success: Trajectory) -> bool:
    later = own.running_rewards[success.steps :]
    return len(later) > success.steps and later.sum() > 0 and beats(own, success)


def _idle_pay(trajectories: Sequence[Trajectory]) -> float:
    """The most that a step paid in which the observation hardly changed, but for a clock."""
    rewards = np.concatenate([each.running_rewards for each in trajectories])
    steps = (np.diff(e.observations, axis=0)[: len(e.running_rewards)] for e in trajectories)
    moves = abs(np.concatenate(list(steps)))
    moves = moves[:, moves.std(axis=0) > _STILL * moves.mean(axis=0)]
    sizes = (moves / moves.max(axis=0)).max(axis=1, initial=0)
    return float(rewards[sizes <= max(_STILL, np.quantile(sizes, 0.01))].max())


class _Explorer(Controller):
    """Holds one extreme action for a whole episode, or takes turns with the policy."""

    def __init__(self, simulator: Simulator, policy: Policy, seed: int) -> None:
        (role,) = simulator.spec.roles.values()
        self._policy = policy.controller(simulator.spec)
        self._codec, self._rng = ActionCodec(role.action), np.random.default_rng(seed)
        self._holds = cycle(_HOLDS)
        self._hold, self._age = np.ones(simulator.worlds), np.zeros(simulator.worlds)
        self._scores = np.zeros((simulator.worlds, self._codec.width))

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._policy.begin(worlds, seeds)
        self._hold[worlds], self._age[worlds] = [next(self._holds) for _ in worlds], 0

    def act(self, role: str, rows: Rows) -> Values:
        turn, within = np.divmod(self._age[rows.world], self._hold[rows.world])
        self._age[rows.world] += 1
        anew = rows.world[within == 0]
        drawn = self._rng.uniform(-1, 1, self._scores[anew].shape)
        self._scores[anew] = np.sign(drawn) * abs(drawn) ** 0.02  # near a bound, with no ties
        actions = {name: each.copy() for name, each in self._policy.act(role, rows).items()}
        is_held = (turn % 2 == 1) | np.isinf(self._hold[rows.world])
        for name, held in self._codec.from_scores(self._scores[rows.world], rows.allowed).items():
            actions[name][is_held] = held[is_held]
        return actions
