"""Controllers that work with any simulator: random actions, and the user's own code."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Choice,
    Column,
    Controller,
    InputError,
    Integer,
    Rows,
    Simulator,
    SimulatorError,
    Values,
)
from simhitch.encoding.checks import checked_actions, stacked
from simhitch.encoding.codec import ActionCodec, declared_scaling, width
from simhitch.encoding.natural import from_natural, natural_rows
from simhitch.loading.user_code import describe, option_names
from simhitch.randomness.global_generators import GlobalGenerators
from simhitch.randomness.seeds import Draws, mix
from simhitch.targets.spaces import RoleView

Function = Callable[[Any], Any]


class RandomController(Controller):
    """Uniform over each action's bounds, or over its allowed alternatives."""

    def __init__(self, simulator: Simulator, purpose: int = 1) -> None:
        self._roles = simulator.spec.roles
        self._draws = Draws(simulator.worlds, purpose)

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._draws.begin(worlds, seeds)

    def act(self, role: str, rows: Rows) -> Values:
        fields = self._roles[role].action
        return {name: self._sample(name, field, rows) for name, field in fields.items()}

    def _sample(self, name: str, field: Column, rows: Rows) -> Array:
        draws = self._draws.uniform(rows, width(field))
        if isinstance(field, Choice):
            return ActionCodec({name: field}).from_scores(draws, rows.allowed)[name]
        low, high = finite_range(name, field)
        draws = draws.reshape(len(rows), *field.shape)
        if isinstance(field, Integer):
            return np.asarray(np.floor(low + draws * (high - low + 1)), np.int64)
        return np.asarray(low + draws * (high - low))


def finite_range(name: str, field: Column) -> tuple[Array, Array]:
    """The bounds, with a missing one put two scales from the other or one from the centre."""
    low, high = field.bounds
    has_low, has_high = low > -1e30, high < 1e30
    if has_low.all() and has_high.all():
        return low, high
    center, scale = declared_scaling({name: field})[name]
    low = np.where(has_low, low, np.where(has_high, high - 2 * scale, center - scale))
    return low, np.where(has_high, high, low + 2 * scale)


class FunctionController(Controller):
    """Calls the user's function once for each deciding agent, with natural values.

    Each agent of each episode gets its own from `make_function`, so it may keep a memory. What
    it draws from the global generators depends on the episode alone.
    """

    def __init__(self, simulator: Simulator, make_function: Callable[[], Function]) -> None:
        self._roles = simulator.spec.roles
        self._make_function = make_function
        self._functions: dict[int, dict[tuple[str, int], Function]] = {}
        self._generators = GlobalGenerators(lambda: None)
        self.begin(np.arange(simulator.worlds), np.zeros(simulator.worlds, np.int64))

    def begin(self, worlds: Array, seeds: Array) -> None:
        own_seeds = mix(3, seeds) >> np.uint64(33)  # not the simulator's own numbers
        self._generators.begin(dict(zip(worlds.tolist(), own_seeds.tolist(), strict=True)))
        for world in worlds.tolist():
            self._functions.pop(world, None)

    def act(self, role: str, rows: Rows) -> Values:
        fields = self._roles[role]
        observations = natural_rows(fields.observation, rows.observation)
        asked = zip(rows.world.tolist(), rows.agent.tolist(), observations, strict=True)
        records: list[dict[str, Any]] = []
        answers = (self._answer(role, *each) for each in asked)
        self._generators.run(rows.world.tolist(), answers, records)
        values = stacked(fields.action, records, rows.world, "action")
        return checked_actions(fields.action, values, rows.world)

    def new_function(self, world: int) -> Function:
        return self._make_function()

    def _answer(self, role: str, world: int, agent: int, observation: Any) -> dict[str, Any]:
        fields, functions = self._roles[role].action, self._functions.setdefault(world, {})
        try:
            if (role, agent) not in functions:
                functions[role, agent] = self.new_function(world)
            answer = functions[role, agent](observation)
        except Exception as error:
            raise SimulatorError(f"it raised {describe(error)}", world=world) from error
        if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:
            answer = answer[0]  # (action, state), as from Stable-Baselines3's predict
        try:
            action = from_natural(fields, answer)
        except InputError as error:
            raise SimulatorError(f"its action is wrong: {error}", world=world) from None
        for name, field in fields.items():
            if field.shape == (1,) and np.ndim(action.get(name, ())) == 0:
                action[name] = [action[name]]  # a bare number for an array of one
        return _copied(action)


class CopyingController(Controller):
    """Shares no array with the user's `Controller`, which may write to any that it holds."""

    def __init__(self, inner: Controller) -> None:
        self._inner = inner

    def begin(self, worlds: Array, seeds: Array) -> None:
        self._inner.begin(worlds.copy(), seeds.copy())

    def act(self, role: str, rows: Rows) -> Values:
        shown = replace(
            rows,
            observation=_copied(rows.observation),
            allowed=_copied(rows.allowed),
            hints=_copied(rows.hints),
        )
        return _copied(self._inner.act(role, shown))


class FlatController(Controller):
    """A model that takes whole batches of a face's flat observations."""

    def __init__(self, predict: Callable[..., Any], views: Mapping[str, RoleView]) -> None:
        self._predict = predict
        self._takes_masks = "action_masks" in option_names(predict)
        self._views = views

    def act(self, role: str, rows: Rows) -> Values:
        view = self._views[role]
        masks = {"action_masks": view.masks(rows)} if self._takes_masks else {}
        answer = self._predict(view.observations(rows.observation), **masks)
        actions = answer[0] if isinstance(answer, tuple) else answer
        return view.actions(actions, len(rows), rows.allowed)


def _copied(values: Mapping[str, Any]) -> dict[str, Any]:
    """What is not numbers is left as it is, for the checks to name."""
    copies = dict(values)
    for name, value in copies.items():
        if not isinstance(value, int | float):
            with suppress(TypeError, ValueError):
                if (array := np.asarray(value)).dtype.kind in "fiub":
                    copies[name] = array.copy()
    return copies
