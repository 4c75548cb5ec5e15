"""Plays many controllers side by side in one batch of worlds, each on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simhitch.contract import (
    ENDED,
    LOST,
    Actions,
    Array,
    Controller,
    Frame,
    InputError,
    Reference,
    Rows,
    Simulator,
    SimulatorError,
    Values,
    join,
    take,
    true_values,
)
from simhitch.controllers.basic import Function, FunctionController
from simhitch.controllers.resolve import classical_policy, make_controller
from simhitch.encoding.checks import checked_actions
from simhitch.loading.user_code import describe
from simhitch.optimizing.pid_batch import PidBatch, are_alike
from simhitch.policy import Policy
from simhitch.stepping.boundary import Wrapper
from simhitch.stepping.rollout import Plan, play


@dataclass(frozen=True)
class Scores:
    """Each array has a row for each controller, and a column for each episode."""

    returns: Array
    """NaN where the episode was lost, and in all episodes of a controller that blew up."""
    excess: Array
    """The furthest that an episode went beyond each limit, on a third axis."""
    errors: Mapping[int, str]
    """Why a controller blew up, by its row."""

    @classmethod
    def blank(cls, controllers: int, episodes: int, limits: int) -> Self:
        shape = controllers, episodes
        return cls(np.full(shape, np.nan), np.full((*shape, limits), -np.inf), {})


class Population:
    def __init__(self, simulator: Simulator) -> None:
        self._tally = _Tally(simulator)
        self._functions = _Functions(self._tally)

    def play(self, controllers: Sequence[Any], plan: Plan) -> Scores:
        """An error is put down to the controller of its world, and the others begin again."""
        tally, errors = self._tally, dict[int, str]()
        scores = Scores.blank(len(controllers), len(plan.episodes), len(tally.spec.limits))
        pending = np.ones(scores.returns.shape, bool)
        made: dict[int, Controller | Policy] = {}
        for index, each in enumerate(controllers):
            try:
                made[index] = classical_policy(each, tally) or make_controller(each, tally.inner)
            except InputError as error:
                errors[index] = str(error)
        one_by_one = False
        while True:
            pending[list(errors)], scores.returns[list(errors)] = False, np.nan
            if not len(cells := np.argwhere(pending)):
                return Scores(scores.returns, scores.excess, errors)
            cells = cells[cells[:, 0] == cells[0, 0]] if one_by_one else cells
            tally.expect(cells, scores, pending)
            episodes = np.asarray(plan.episodes)[cells[:, 1]].tolist()
            try:
                with np.errstate(all="ignore"):  # what overflows is refused at the boundary
                    for _ in play(tally, self._together(made), Plan(plan.seed, episodes)):
                        pass
            except SimulatorError as error:
                if one_by_one or error.world is not None:
                    errors[int(cells[0, 0] if one_by_one else tally.row[error.world])] = str(error)
                one_by_one |= error.world is None

    def _together(self, made: Mapping[int, Controller | Policy]) -> Controller:
        policies = {at: each for at, each in made.items() if isinstance(each, Policy)}
        if len(policies) == len(made) and are_alike(policies.values()):
            return PidBatch(policies, self._tally.row)
        functions = {at: each for at, each in made.items() if isinstance(each, FunctionController)}
        if len(functions) < len(made):
            spec = self._tally.spec
            members = {
                n: x.controller(spec) if isinstance(x, Policy) else x for n, x in made.items()
            }
            return _Routed(self._tally, members)
        self._functions.members = functions
        return self._functions


class _Tally(Wrapper):
    """Enters each episode in its cell of the scores."""

    def __init__(self, inner: Simulator) -> None:
        super().__init__(inner)
        self.row, self._column = np.zeros((2, self.worlds), np.int64)
        self._returns = np.zeros(self.worlds)
        self._excess = np.zeros((self.worlds, len(self.spec.limits)))

    def expect(self, cells: Array, scores: Scores, pending: Array) -> None:
        """The next episodes are those of these cells, in order."""
        self._cells, self._scores, self._pending = cells, scores, pending

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        begun, self._cells = np.split(self._cells, [len(worlds)])
        self.row[worlds], self._column[worlds] = begun.T
        self._returns[worlds], self._excess[worlds] = 0, -np.inf
        return self._enter(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        frame = self.inner.step(actions)
        for rows in frame.rows.values() if self.spec.limits else ():  # no controller chose a start
            known = true_values(rows)
            for index, limit in enumerate(self.spec.limits.values()):
                if Reference.parse(limit.of, known).name in known:
                    np.maximum.at(self._excess[:, index], rows.world, limit.excess(rows))
        return self._enter(frame)

    def _enter(self, frame: Frame) -> Frame:
        for rows in frame.rows.values():
            self._returns += np.bincount(rows.world, rows.reward, self.worlds)
        if frame.state.any():
            self._returns[frame.worlds[frame.state == LOST]] = np.nan
            over = frame.worlds[np.isin(frame.state, (ENDED, LOST))]
            cells = self.row[over], self._column[over]
            self._scores.returns[cells] = self._returns[over]
            self._scores.excess[cells], self._pending[cells] = self._excess[over], False
        return frame


class _Functions(FunctionController):
    """One for all members and all generations, since each new one is slow for a while."""

    def __init__(self, tally: _Tally) -> None:
        super().__init__(tally, lambda: NotImplemented)
        self._tally = tally
        self.members: Mapping[int, FunctionController] = {}

    def new_function(self, world: int) -> Function:
        return self.members[int(self._tally.row[world])].new_function(world)


class _Routed(Controller):
    """Gives each member the rows of its own worlds."""

    def __init__(self, tally: _Tally, members: Mapping[int, Controller]) -> None:
        self._tally, self._members = tally, members

    def begin(self, worlds: Array, seeds: Array) -> None:
        owners = self._tally.row[worlds]
        for owner in np.unique(owners).tolist():
            self._members[owner].begin(worlds[owners == owner], seeds[owners == owner])

    def act(self, role: str, rows: Rows) -> Values:
        owners = self._tally.row[rows.world]
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
        parts = [self._answer(int(owners[own[0]]), role, rows.take(own)) for own in groups]
        return take(join(parts), np.argsort(order))

    def _answer(self, owner: int, role: str, rows: Rows) -> Values:
        try:
            answer = self._members[owner].act(role, rows)
        except Exception as error:
            raise SimulatorError(
                f"it raised {describe(error)}", world=int(rows.world[0])
            ) from error
        return checked_actions(self._tally.spec.roles[role].action, answer, rows.world)
