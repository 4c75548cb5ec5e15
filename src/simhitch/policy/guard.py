"""What stands between a policy and the plant. Exported code mirrors it, line by line."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, Choice, InputError, SimulatorError, Values, take
from simhitch.encoding.checks import checked_actions
from simhitch.encoding.natural import from_natural, natural_rows
from simhitch.policy.flat import are_whole, flat_bounds, flatten, places, typed, unflatten
from simhitch.policy.on_fault import OnFault
from simhitch.policy.pid import Pid, nearest_allowed
from simhitch.policy.ranges import Ranges, Status
from simhitch.policy.role import RolePolicy

FADE_STEPS = 10
"""How long a take-over lasts, by default."""

# The first columns of a guard's state.
_STATUS = 0
_HAS_ACTED = 1
_IS_OVERRIDDEN = 2  # the last action is not the policy's own, and the policy does not know yet
_FADED = 3  # steps since a take-over
_FADE = 4  # steps that the take-over lasts
_HEADER = 5
_FAULT = Status.FAULT.value  # NumPy is slow with an enum


class Guard:
    """Runs one role's policy on the good readings alone, and keeps track of what was applied.

    With no `on_fault`, no reading is looked at. An agent's state is one row of float64, and all
    zeros at the start of an episode. After its header come the last action in physical units,
    the policy's memory, and the fallback's.
    """

    def __init__(self, policy: RolePolicy | Pid, on_fault: OnFault | None = None) -> None:
        self.policy = policy
        self.role = policy.role
        self.on_fault = on_fault
        self.ranges = Ranges(self.role.observation, getattr(policy, "seen", {}))
        self._bounds = flat_bounds(self.role.action)
        self._are_whole = are_whole(self.role.action)
        self.resting = self._bounded(np.zeros(len(self._are_whole)))
        """What is held before there has been any action: the nearest to zero."""
        fallback = on_fault.fallback if on_fault else None
        sizes = len(self.resting), policy.state_size, getattr(fallback, "state_size", 0)
        *starts, self.state_size = np.cumsum([_HEADER, *sizes]).tolist()
        self._last, self._memory, self._fallback_memory = (
            slice(start, start + size) for start, size in zip(starts, sizes, strict=True)
        )

    def start(self, rows: int) -> Array:
        return np.zeros((rows, self.state_size))

    def step(self, observation: Values, allowed: Values, state: Array) -> tuple[Values, Array]:
        """The actions, and the state after them."""
        state = state.copy()
        if self.on_fault is None and not np.count_nonzero(state[:, _IS_OVERRIDDEN]):
            memory = state[:, self._memory].astype(np.float32)
            actions, state[:, self._memory] = self.policy.step(observation, allowed, memory)
            return actions, state
        findings: Values = {}
        if self.on_fault:
            findings = self.ranges.findings(observation)
            status = _worst(findings, len(state))
            for name, mask in allowed.items():
                status[self._are_closed(name, mask).any(axis=1)] |= Status.NOTHING_ALLOWED.value
            state[:, _STATUS] = status
        is_fault = (self.status(state) & _FAULT) > 0
        if (rows := np.flatnonzero(~is_fault)).size:
            state[rows] = self._decided(take(observation, rows), take(allowed, rows), state[rows])
        if (rows := np.flatnonzero(is_fault)).size:
            given = (take(each, rows) for each in (observation, allowed, findings))
            state[rows] = self._overridden(*given, state=state[rows])
        state[:, _HAS_ACTED] = 1
        return self._actions(state[:, self._last].copy()), state

    def applied(self, state: Array, action: Array) -> Array:
        """The state once this flat action has taken the place of the last. A bad one is ignored."""
        state, is_good = state.copy(), _are_finite(action)
        state[is_good, self._last] = self._bounded(action[is_good])
        state[is_good, _HAS_ACTED] = state[is_good, _IS_OVERRIDDEN] = 1
        return state

    def take_over(self, state: Array, action: Array, steps: int) -> Array:
        """The start of an episode whose first action is this, and whose policy fades in."""
        fresh = self.start(len(state))
        fresh[:, _FADE] = steps
        return np.where(_are_finite(action)[:, None], self.applied(fresh, action), state)

    @staticmethod
    def status(state: Array) -> Array:
        """What the last step found, for each row."""
        return state[:, _STATUS].astype(np.int64)

    def _decided(self, observation: Values, allowed: Values, state: Array) -> Array:
        last, is_overridden = state[:, self._last], state[:, _IS_OVERRIDDEN] > 0
        wanted, state[:, self._memory] = self._run(
            self.policy, observation, allowed, state[:, self._memory], last, is_overridden
        )
        is_fading = state[:, _FADED] < state[:, _FADE]
        share = state[:, _FADED] / np.maximum(state[:, _FADE], 1)
        faded = last + (wanted - last) * share[:, None]
        state[:, self._last] = np.where(is_fading[:, None] & ~self._are_whole, faded, wanted)
        state[:, _FADED] += is_fading
        state[:, _IS_OVERRIDDEN] = is_fading
        state[:, self._fallback_memory] = 0
        return state

    def _overridden(
        self, observation: Values, allowed: Values, findings: Values, *, state: Array
    ) -> Array:
        safe_action, fallback = self.on_fault or OnFault()
        has_acted = state[:, _HAS_ACTED] > 0
        action = np.where(has_acted[:, None], state[:, self._last], self.resting)
        allowed = {name: mask | self._are_closed(name, mask) for name, mask in allowed.items()}
        if safe_action is not None:
            action = np.where(np.isnan(safe_action), action, safe_action)
        elif isinstance(fallback, RolePolicy | Pid):
            read = {name: findings[name] * mask for name, mask in reads(fallback).items()}
            if (rows := np.flatnonzero((_worst(read, len(state)) & _FAULT) == 0)).size:
                given = take(observation, rows), take(allowed, rows)
                memory = state[rows, self._fallback_memory]
                action[rows], state[rows, self._fallback_memory] = self._run(
                    fallback, *given, memory, action[rows], has_acted[rows]
                )
        elif fallback is not None:
            action = self._called(fallback, observation, findings)
        for name, mask in allowed.items():
            place = places(self.role.action)[name]
            nearest = nearest_allowed(self.role.action[name], action[:, place], mask)
            action[:, place] = nearest.reshape(len(state), -1)
        state[:, self._last], state[:, _IS_OVERRIDDEN] = action, 1
        return state

    def _run(
        self,
        policy: RolePolicy | Pid,
        observation: Values,
        allowed: Values,
        memory: Array,
        last: Array,
        must_resume: Array,
    ) -> tuple[Array, Array]:
        observation, memory = typed(policy.role.observation, observation), memory.copy()
        if policy.state_size and (rows := np.flatnonzero(must_resume)).size:
            applied = self._actions(last[rows])
            memory[rows] = policy.resume(take(observation, rows), memory[rows], applied)
        actions, memory = policy.step(observation, allowed, memory)
        return flatten(self.role.action, actions), memory.astype(np.float32)

    def _called(self, function: Callable[[Any], Any], observation: Values, found: Values) -> Array:
        """A function sees the bad readings as they are."""
        bad = {name: observation[name] for name in found if (found[name] & _FAULT).any()}
        rows = natural_rows(self.role.observation, typed(self.role.observation, observation) | bad)
        answers = []
        for row in rows:
            given = from_natural(self.role.action, function(row))
            try:
                one = {name: [value] for name, value in given.items()}
                answers.append(checked_actions(self.role.action, one, np.arange(1)))
            except SimulatorError as error:
                error.world = None
                raise InputError(f"the fallback's action does not fit: {error}") from None
        return np.concatenate([flatten(self.role.action, each) for each in answers])

    def _are_closed(self, name: str, mask: Array) -> Array:
        """For each alternative, whether it and all its rivals are ruled out."""
        choice = self.role.action[name]
        assert isinstance(choice, Choice)
        are_open = np.logical_or.reduceat(mask, np.cumsum(choice.counts) - choice.counts, axis=1)
        return ~are_open.repeat(choice.counts, axis=1)

    def _actions(self, flat: Array) -> Values:
        return typed(self.role.action, unflatten(self.role.action, flat))

    def _bounded(self, action: Array) -> Array:
        return np.where(self._are_whole, np.rint(action), action).clip(*self._bounds)


def reads(policy: RolePolicy | Pid) -> Mapping[str, Array]:
    """For each column that a policy uses, which of its numbers."""
    if isinstance(policy, RolePolicy):
        return dict.fromkeys(policy.role.columns, np.array(True))
    used: dict[str, Array] = {}
    for entry in policy.inputs:
        shape = policy.role.columns[entry.field].shape
        used.setdefault(entry.field, np.zeros(shape, bool)).flat[entry.place] = True
    return used


def _worst(findings: Values, rows: int) -> Array:
    """All that was found in each row."""
    status = np.zeros(rows, np.uint8)
    for each in findings.values():
        if np.count_nonzero(each):
            status |= np.bitwise_or.reduce(each.reshape(rows, -1), axis=1)
    return status


def _are_finite(action: Array) -> Array:
    return np.asarray((np.abs(action) <= np.finfo(np.float32).max).all(axis=1))
