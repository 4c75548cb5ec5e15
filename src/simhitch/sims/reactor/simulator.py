"""Any number of reactors behind the contract."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    TRUE,
    Actions,
    Array,
    Controller,
    Frame,
    InputError,
    Limit,
    Real,
    Rows,
    SampleTime,
    Simulator,
    SimulatorError,
    Spec,
    Values,
    unknown,
)
from simhitch.encoding.packed import packer
from simhitch.loading.user_code import check_count
from simhitch.modelling.formula import Formula, Step
from simhitch.sims.reactor import episodes, plant
from simhitch.sims.reactor.baselines import Pid, Steady
from simhitch.sims.reactor.drawing import draw
from simhitch.sims.reactor.dynamics import advance
from simhitch.sims.reactor.plant import START_SPREAD
from simhitch.sims.reactor.rules import Rules, Smpl, Tracking
from simhitch.stepping.waiting import union

_UNITS = {"cA": "kmol/m3", "T": "°C", "h": "m"}
_OBSERVATION = {
    name: Real(low, high, unit=unit, typical=steady, scale=0.1 * steady, setpoint=steady)
    for (name, unit), low, high, steady in zip(
        _UNITS.items(), plant.LOWEST, plant.HIGHEST, plant.STEADY, strict=True
    )
}
_METRICS = {"failed": Real(0, 1)}
_named, _measured = packer(_OBSERVATION), packer(_METRICS)
_true = packer({TRUE + name: Real() for name in _OBSERVATION})  # the gauges stop at their bounds
_LIMITS = {
    "runaway": Limit("T", high=plant.HIGHEST[1]),
    "level": Limit("h", low=plant.LOWEST[2], high=plant.HIGHEST[2]),
}
_ACTION = {
    name: Real(low, high, unit=unit)
    for (name, unit), low, high in zip(
        {"Tc": "°C", "qout": "m3/min"}.items(),
        plant.LOWEST_ACTION,
        plant.HIGHEST_ACTION,
        strict=True,
    )
}
_START = {
    name: Real((1 - START_SPREAD) * steady, min((1 + START_SPREAD) * steady, high), unit=unit)
    for (name, unit), high, steady in zip(_UNITS.items(), plant.HIGHEST, plant.STEADY, strict=True)
}
_POSSIBLE = {"cA": (0, 2), "T": (-50, 300), "h": (1e-8, 2)}  # starts that the equations can take


class Reactor(Simulator):
    """`rules` is "default" or "smpl"; `dense_reward` and `compute_diffs_on_reward` belong to the
    latter. `reward` replaces the rules' reward, and `terminated` adds a way to fail. Each is a
    function of the named fields, as in a task file.
    """

    def __init__(
        self,
        worlds: int = 1,
        *,
        rules: str = "default",
        horizon: int | None = None,
        dense_reward: bool = True,
        compute_diffs_on_reward: bool = False,
        reward: Any = None,
        terminated: Any = None,
        vectorized: bool = False,
    ) -> None:
        self.worlds = worlds
        self._rules = _rules(rules, worlds, horizon, dense_reward, compute_diffs_on_reward)
        self._reward = _formula("reward", reward, vectorized, "reward", "failed")
        self._terminated = _formula("terminated", terminated, vectorized)
        self._table = np.ones((episodes.ROWS, worlds))
        # Nearly all that can be learned happens while the plant settles, so train on that part.
        shorter = {"options": {"horizon": 40}} if rules == "default" else {}
        self.spec = Spec.single(
            "reactor",
            _OBSERVATION,
            _ACTION,
            start=_START,
            metrics=_METRICS,
            horizon=self._rules.horizon,
            batch=1024,
            sample_time=SampleTime(plant.STEP, "min"),
            limits=_LIMITS,
            training=shorter,
        )

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        self._begin(worlds, seeds, start or {})
        return self._frame(worlds)

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        self._advance(actions[AGENT].world, actions[AGENT].values)
        return self._frame(actions[AGENT].world)

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        self._advance(actions[AGENT].world, actions[AGENT].values)
        self._begin(worlds, seeds, {})
        return [self._frame(union(actions[AGENT].world, worlds))]

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {"steady": Steady, "pid": Pid, "mpc": _mpc}

    def render(self, world: int) -> Array:
        return draw(self._table[:3, world])

    def _begin(self, worlds: Array, seeds: Array, start: Values) -> None:
        state = episodes.random_starts(seeds)
        for name, values in start.items():
            state[list(_START).index(name)] = _possible(name, values, worlds)
        state = self._rules.rounded(state)
        self._rules.begin(worlds, state)
        self._table[episodes.STEPS][worlds] = -1
        episodes.store(
            self._table, worlds, state, np.zeros(len(worlds)), np.zeros(len(worlds), bool)
        )

    def _advance(self, worlds: Array, action: Values) -> None:
        rules = self._rules
        coolant, outflow = rules.rounded(action["Tc"]), rules.rounded(action["qout"])
        before = self._table[:3].take(worlds, axis=1)
        after = advance(before, coolant, outflow, rules.tolerance, rules.runaway)
        reward, failed = rules.judge(worlds, before, after)
        if self._terminated:
            step = Step(_observed(after), action, _observed(before))
            failed = failed | (self._terminated(step, worlds) != 0)
        reward[failed] = rules.penalty
        if self._reward:
            others = {"reward": reward, "failed": failed}
            reward = self._reward(Step(_observed(after), action, _observed(before), others), worlds)
        episodes.store(self._table, worlds, after, reward, failed)

    def _frame(self, worlds: Array) -> Frame:
        horizon = self._rules.horizon
        state, seen, reward, failed, status, time = episodes.latest(self._table, worlds, horizon)
        ended = status.astype(bool)
        paid = self._rules.paid(worlds, reward, ended)
        rows = Rows(
            worlds, np.zeros(len(worlds), np.int64), status, paid, _named(seen), {}, _true(state)
        )
        return Frame({AGENT: rows}, worlds, ended.view(np.int8), time, _measured(failed[:, None]))


def _observed(state: Array) -> Values:
    return _named(episodes.observed(state))


def _formula(key: str, given: Any, vectorized: bool, *others: str) -> Formula | None:
    if given is None:
        return None
    formula = Formula(key, given, vectorized=vectorized)
    formula.sources([*_OBSERVATION, *_ACTION, *others])  # refuses a misspelt field now
    return formula


def _rules(name: str, worlds: int, horizon: int | None, dense: bool, differences: bool) -> Rules:
    if name not in ("default", "smpl"):
        raise unknown("rules", name, ("default", "smpl"))
    if not isinstance(dense, bool) or not isinstance(differences, bool):
        raise InputError("dense_reward and compute_diffs_on_reward must be true or false")
    steps = None if horizon is None else check_count("horizon", horizon)
    if name == "smpl":
        return Smpl(worlds, steps or 101, dense, differences)
    if differences or not dense:
        raise InputError('dense_reward and compute_diffs_on_reward need rules="smpl"')
    return Tracking(steps or 100)


def _possible(name: str, values: Array, worlds: Array) -> Array:
    low, high = _POSSIBLE[name]
    if (wrong := (values < low) | (values > high)).any():
        cause = f"cannot start at {values[wrong][0]:g}; it must lie from {low:g} to {high:g}"
        raise SimulatorError(cause, field=name, world=int(worlds[wrong][0]))
    return values


def _mpc(horizon: int = 20, weights: Any = 0.1, action_weights: Any = 0.0) -> Controller:
    from simhitch.sims.reactor.mpc import Mpc  # CasADi is optional

    return Mpc(horizon, weights, action_weights)
