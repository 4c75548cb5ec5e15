"""Keeps track of an episode in which agents decide one at a time, and rewards come late."""

import numbers
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from simhitch.contract import AGENT, DECIDING, InputError, SimulatorError, unknown
from simhitch.loading.user_code import check_count
from simhitch.stepping.worlds import NOTHING, Agent, JointStep, Record, TimeStep

MOST_AGENTS = 1_000_000


def agent_names(option: str, given: Any) -> tuple[str, ...] | None:
    """Names from a list of them or from a count. None means that agents arrive without end."""
    if given is None:
        return None
    if isinstance(given, numbers.Number):
        given = range(check_count(option, given, most=MOST_AGENTS))
    names = tuple(map(str, given)) if isinstance(given, Sequence | np.ndarray) else ()
    if isinstance(given, str) or not names or len(set(names)) < len(names):
        raise InputError(f"{option} must be a count, or a list of distinct names, not {given!r}")
    return names


class AgentTracker:
    """Who is present, and what each has earned since it was last told.

    Declared agents are known by their names as text, so that 3 and "3" are one. Others are
    numbered as they appear, and one that comes back after leaving is a new agent.
    """

    def __init__(self, names: Sequence[str] | None) -> None:
        self._declared = {name: number for number, name in enumerate(names or ())}
        self._numbers: dict[Hashable, int] = {}
        self._owed: dict[int, float] = {}
        self._gone: set[Hashable] = set()
        self._reports: dict[Agent, TimeStep] = {}

    @property
    def present(self) -> list[Hashable]:
        return list(self._numbers)

    def enter(self, agent: Any) -> Hashable:
        """Counts an agent as present, and gives the key that it is known by."""
        key = self._key(agent)
        if key not in self._numbers:
            if self._declared and key in self._gone:
                raise SimulatorError(f"agent {agent!r} has left this episode, and cannot return")
            number = self._declared[str(key)] if self._declared else len(self._owed)
            self._numbers[key], self._owed[number] = number, 0.0
        return key

    def has_left(self, agent: Any) -> bool:
        key = self._key(agent)
        return key in self._gone and key not in self._numbers

    def credit(self, agent: Any, reward: Any) -> None:
        if not isinstance(reward, numbers.Real | np.bool_):
            raise SimulatorError(
                f"is {reprlib.repr(reward)}, where a number is due", field="reward"
            )
        if not self.has_left(agent):
            self._owed[self._numbers[self.enter(agent)]] += float(reward)
        elif reward:
            raise SimulatorError(f"agent {agent!r} is credited after it has left")

    def report(
        self, agent: Any, observation: Record, status: int, allowed: Record = NOTHING
    ) -> None:
        """Gives an agent its row of the next joint step, with all that it is owed."""
        key = self.enter(agent)
        number = self._numbers[key]
        self._reports[AGENT, number] = TimeStep(observation, self._owed[number], status, allowed)
        self._owed[number] = 0.0
        if status != DECIDING:
            del self._numbers[key]
            self._gone.add(key)

    def joint_step(self, metrics: Record, time: float) -> JointStep:
        reports, self._reports = self._reports, {}
        return JointStep(reports, metrics, time)

    def _key(self, agent: Any) -> Hashable:
        if isinstance(agent, np.ndarray | np.generic) and agent.size == 1:
            agent = agent.item()
        if not self._declared:
            if not isinstance(agent, Hashable):
                raise SimulatorError(f"{reprlib.repr(agent)} cannot name one agent")
            return agent
        if str(agent) not in self._declared:
            raise SimulatorError(str(unknown("agent", agent, self._declared)))
        return str(agent)
