"""Who must decide. A compiled simulator trusts its indices, so they are checked here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from simhitch.contract import DECIDING, ENDED, Actions, Array, Frame, InputError
from simhitch.encoding.checks import least, most

_INT64 = np.dtype(np.int64)
_NOBODY = np.empty(0, np.int64), np.empty(0, np.int64)


class Waiting:
    """For each role, the world and the agent of every open decision, in order."""

    def __init__(self, roles: Iterable[str], worlds: int) -> None:
        self._worlds = worlds
        self._open: dict[str, tuple[Array, Array]] = dict.fromkeys(roles, _NOBODY)

    def check(self, actions: Mapping[str, Actions]) -> None:
        """Refuses actions that do not answer each of their worlds in full, or that answer more."""
        if not actions:
            raise InputError("step() was given no actions")
        for role, (world, agent) in self._open.items():
            if not _answers(actions.get(role), world, agent):
                self._check_some(actions)
                break

    def _check_some(self, actions: Mapping[str, Actions]) -> None:
        addressed = np.zeros(self._worlds, bool)
        for each in actions.values():
            addressed[world_numbers(each.world, self._worlds)] = True
        for role, (world, agent) in self._open.items():
            due = addressed[world]
            if not _answers(actions.get(role), world[due], agent[due]):
                raise self._misanswered(role, actions.get(role), addressed)

    def enter(self, frame: Frame) -> None:
        for role, earlier in self._open.items():
            world, agent = _NOBODY
            if rows := frame.rows.get(role):
                world, agent = whole_numbers(rows.world), whole_numbers(rows.agent)
                if np.count_nonzero(rows.status):
                    deciding = rows.status == DECIDING
                    world, agent = world[deciding], agent[deciding]
            if len(frame.worlds) < self._worlds:
                world, agent = self._merged(earlier, frame.worlds, world, agent)
            self._open[role] = world, agent

    def _merged(
        self, earlier: tuple[Array, Array], touched: Array, world: Array, agent: Array
    ) -> tuple[Array, Array]:
        untouched = np.ones(self._worlds, bool)
        untouched[touched] = False
        kept = untouched[earlier[0]]
        world = np.concatenate([earlier[0][kept], world])
        order = world.argsort(kind="stable")
        return world[order], np.concatenate([earlier[1][kept], agent])[order]

    def _misanswered(self, role: str, given: Actions | None, addressed: Array) -> InputError:
        world, agent = self._open[role]
        answered = defaultdict(list)
        for number, each in zip(given.world, given.agent, strict=False) if given else ():
            answered[int(number)].append(each)
        for number in np.flatnonzero(addressed).tolist():
            if not any(number in each for each, _ in self._open.values()):
                return InputError(f"world {number} has no episode running; reset it first")
            due = agent[world == number]
            if not np.array_equal(due, answered[number]):
                return InputError(
                    f"world {number} needs one action for each of its {len(due)} deciding agents"
                    f" of role {role!r}, in order, and none for any other"
                )
        return InputError(f"the actions of role {role!r} must be sorted by world")


class WaitingAlone(Waiting):
    """Where each world has one agent, a flag for each world says it all, and is faster to keep."""

    def __init__(self, roles: Iterable[str], worlds: int) -> None:
        super().__init__(roles, worlds)
        self._state = np.full(worlds, ENDED, np.int8)

    def check(self, actions: Mapping[str, Actions]) -> None:
        (world,) = np.logical_not(self._state).nonzero()  # RUNNING is 0
        due = world.tobytes()
        for given in actions.values():
            if given.world.tobytes() == due and given.agent.tobytes() == bytes(len(due)):
                return
        self._open = dict.fromkeys(self._open, (world, np.zeros(len(world), np.int64)))
        super().check(actions)

    def enter(self, frame: Frame) -> None:
        self._state[among(frame.worlds, self._worlds)] = frame.state


def among(worlds: Array, count: int) -> Array | slice:
    """An index of these distinct worlds. For all `count` of them it is a slice, which is faster."""
    return slice(None) if len(worlds) == count else worlds


def union(*worlds: Array) -> Array:
    """The worlds that are in any of these ascending lists, ten times as fast as `np.union1d`."""
    marks = np.zeros(max(each.item(-1) for each in worlds if len(each)) + 1, bool)
    for each in worlds:
        marks[each] = True
    return marks.nonzero()[0]


def is_same(one: Array, other: Array) -> bool:
    """Whether two lists of numbers have the same type and entries; ten times as fast as NumPy."""
    return one.dtype == other.dtype and one.tobytes() == other.tobytes()


def whole_numbers(given: object) -> Array:
    if type(given) is np.ndarray and given.dtype is _INT64 and given.ndim == 1:
        return given
    numbers = np.asarray(given)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise InputError(f"worlds and agents must be lists of whole numbers, not {numbers}")
    return numbers.astype(np.int64, copy=False)


def world_numbers(given: object, worlds: int) -> Array:
    numbers = whole_numbers(given)
    if not len(numbers) or not 0 <= least(numbers) <= most(numbers) < worlds:
        raise InputError(f"worlds must be numbers from 0 to {worlds - 1}, not {numbers}")
    return numbers


def _answers(given: Actions | None, world: Array, agent: Array) -> bool:
    if given is None:
        return not len(world)
    return is_same(given.world, world) and is_same(given.agent, agent)
