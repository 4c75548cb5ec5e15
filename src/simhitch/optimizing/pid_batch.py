"""Runs many pids as one whose numbers have an entry for each row, which is twice as fast."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from simhitch.contract import Array, Controller, Rows, Values
from simhitch.policy import Pid, Policy
from simhitch.policy.memory import AgentStates
from simhitch.policy.pid import Wiring

_NUMBERS = "gain", "bias", "integral_time", "derivative_time", "filter_time", "initial_output"


def are_alike(policies: Iterable[Policy]) -> bool:
    """Whether these pids or constants differ only in their numbers."""
    pairs = [
        [[(loop.measured, loop.manipulated) for loop in pid.loops] for pid in _pids(each).values()]
        for each in policies
    ]
    return all(each == pairs[0] for each in pairs)


class PidBatch(Controller):
    """`owners` has the key of each world's policy, and its holder keeps it up to date."""

    def __init__(self, policies: Mapping[int, Policy], owners: Array) -> None:
        self._members = {key: _pids(each) for key, each in policies.items()}
        self._owners = owners
        first = next(iter(self._members.values()))
        self._states = {role: AgentStates(pid.state_size) for role, pid in first.items()}
        self._latest: dict[str, tuple[bytes, Pid]] = {}

    def begin(self, worlds: Array, seeds: Array) -> None:
        for states in self._states.values():
            states.begin(worlds)

    def act(self, role: str, rows: Rows) -> Values:
        owners, states = self._owners[rows.world], self._states[role]
        if role not in self._latest or self._latest[role][0] != owners.tobytes():
            keys, chosen = np.unique(owners, return_inverse=True)
            pids = [self._members[key][role] for key in keys.tolist()]
            self._latest[role] = owners.tobytes(), _by_row(pids, chosen)
        actions, states[rows] = self._latest[role][1].step(
            rows.observation, rows.allowed, states[rows]
        )
        return actions


def _pids(policy: Policy) -> dict[str, Pid]:
    return {role: each for role, each in policy.roles.items() if isinstance(each, Pid)}


def _by_row(pids: Sequence[Pid], chosen: Array) -> Pid:
    def column(values: Iterable[Any]) -> Any:
        return np.array(list(values))[chosen]

    def joined_wiring(alike: Sequence[Wiring]) -> Wiring:
        terms = [{entry: numbers for entry, *numbers in each.feedforward} for each in alike]
        entries = dict.fromkeys(entry for each in terms for entry in each)
        fed: Any = [(x, *column(each.get(x, (0, 0)) for each in terms).T) for x in entries]
        return alike[0]._replace(feedforward=fed)

    joined: Any = copy.copy(pids[0])
    joined.fixed = {name: column(each.fixed[name] for each in pids) for name in joined.fixed}
    joined.wiring = list(map(joined_wiring, zip(*(each.wiring for each in pids), strict=True)))
    joined.loops = [
        SimpleNamespace(**{name: column(getattr(x, name) for x in alike) for name in _NUMBERS})
        for alike in zip(*(each.loops for each in pids), strict=True)
    ]
    return joined  # type: ignore[no-any-return]
