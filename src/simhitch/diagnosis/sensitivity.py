"""How much each input depends on each observed signal.

The policy is run again on recorded episodes, with one signal taken from other episodes. That keeps
the signal smooth, as a policy with memory needs. Its memory is given the actions that were really
taken, or a difference would feed on itself.
"""

from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array, Values, columns, take
from simhitch.diagnosis.sampling import Decisions
from simhitch.diagnosis.signals import Signal, signals
from simhitch.policy.role import RolePolicy

_MOST_SIGNALS = 32
_MOST_INPUTS = 8
_LONGEST = 200
_MOST_ROWS = 40_000  # through the network; a tenth of that for Sets and images
_FEWEST_LIVES = 2


@dataclass(frozen=True)
class Sensitivity:
    observed: list[Signal]
    inputs: list[Signal]
    shares: Array
    """For each observed signal and input, its part of the effects of all signals."""
    directions: Array
    """Likewise, the correlation of the two's changes."""
    varied: Array
    """Whether each observed signal ever changed. One that did not tells nothing."""


def sensitivity(policy: RolePolicy, decisions: Decisions) -> Sensitivity:
    role = decisions.role
    fine = (signals(role.observation, most) for most in (_MOST_SIGNALS, 4))
    observed = next((e for e in fine if len(e) <= _MOST_SIGNALS), signals(role.observation, 1))
    inputs, seen = signals(role.action)[:_MOST_INPUTS], decisions.group("observation")
    rows = _chosen_rows(decisions, len(observed) + 1, bool(policy.network.branches))
    # Half a life further on too, so that a clock is changed as well.
    shift = len(decisions) // 2 + len(decisions) // len(decisions.lives) // 2
    donors = (rows + shift) % len(decisions)
    actions = _replayed(policy, decisions, observed, rows, donors)
    is_real = rows >= 0
    effects, directions = np.zeros((2, len(observed), len(inputs)))
    for column, each in enumerate(inputs):
        usual, *changed = each.read(actions).reshape(len(rows), -1, rows.shape[1]).swapaxes(0, 1)
        for row, (signal, other) in enumerate(zip(observed, changed, strict=True)):
            change = (other.astype(float) - usual)[is_real]
            effects[row, column] = abs(change).mean() if each.is_number else (change != 0).mean()
            if signal.is_number:
                values = signal.read(seen).astype(float)
                directions[row, column] = _cosine((values[donors] - values[rows])[is_real], change)
    varied = [np.ptp(each.read(seen)) > 0 if each.entry is not None else True for each in observed]
    shares = effects / np.maximum(effects.sum(axis=0), 1e-300)
    return Sensitivity(observed, inputs, shares, directions, np.array(varied))


def _chosen_rows(decisions: Decisions, copies: int, is_costly: bool) -> Array:
    """By step and life; -1 once a life has ended."""
    lengths = np.diff([*decisions.starts, len(decisions)])
    room = _MOST_ROWS // copies // (10 if is_costly else 1)
    steps = np.arange(max(min(lengths.max(), _LONGEST, room // _FEWEST_LIVES), 1))[:, None]
    chosen = np.random.default_rng(0).permutation(len(lengths))[: max(room // len(steps), 1)]
    return np.where(steps < lengths[chosen], decisions.starts[chosen] + steps, -1)


def _replayed(
    policy: RolePolicy, decisions: Decisions, observed: list[Signal], rows: Array, donors: Array
) -> Values:
    """The actions by step, copy and life. The first copy is as recorded."""
    seen, allowed, taken = map(decisions.group, ("observation", "allowed", "action"))
    lives, copies = rows.shape[1], len(observed) + 1
    state, steps = np.zeros((copies * lives, policy.state_size), np.float32), []
    for now, others in zip(np.tile(rows, copies), donors, strict=True):
        observation = take(seen, now)
        for copy, signal in enumerate(observed, 1):
            entry = slice(None) if signal.entry is None else signal.entry
            for name in columns({signal.name: signal.field}):
                given = seen[name][others].reshape(lives, -1)[:, entry]
                observation[name].reshape(copies, lives, -1)[copy, :, entry] = given
        actions, state = policy.step(observation, take(allowed, now), state)
        if policy.memory:
            state[:, policy.memory.spans["action"]] = policy.encode_action(take(taken, now))
        steps.append(actions)
    return {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}


def _cosine(one: Array, other: Array) -> float:
    return float(one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-300))
