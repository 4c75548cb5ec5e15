"""The one place where a controller's name becomes a controller."""

import ast
import copy
import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from simhitch.contract import Controller, InputError, Rows, Simulator, Values, unknown
from simhitch.controllers.basic import FunctionController, RandomController
from simhitch.loading.user_code import check_options, load_object, option_names, split_name
from simhitch.policy import Policy, load_policy
from simhitch.targets.spaces import RoleView


def baselines(simulator: Simulator) -> Mapping[str, Callable[..., Controller]]:
    return {**simulator.baselines(), "random": lambda: RandomController(simulator)}


def make_controller(controller: Any, simulator: Simulator) -> Controller:
    """From a baseline's name, as in `pid` or `mpc(horizon=10)`, a policy file, `file.py:name`, a
    `Policy`, a `Controller`, a function of one observation, or an object with `predict`.

    A class is made anew, and an object with `reset` is copied and reset, for each agent of each
    episode. Anything else is shared, so it must keep no memory.
    """
    if isinstance(controller, str | os.PathLike):
        controller = _find(os.fspath(controller), simulator)
    if inspect.isclass(controller):
        if issubclass(controller, Controller):
            return controller()
        return FunctionController(simulator, lambda: _function(_reset(controller())))
    if isinstance(controller, Controller):
        return controller
    if isinstance(controller, Policy):
        return controller.controller(simulator.spec)
    function = _function(controller)
    if views := _face_views(controller, simulator):
        return FlatController(function, views)
    if hasattr(controller, "reset"):
        return FunctionController(simulator, lambda: _function(_reset(copy.deepcopy(controller))))
    return FunctionController(simulator, lambda: function)


def _find(name: str, simulator: Simulator) -> Any:
    makers = baselines(simulator)
    baseline, bracket, arguments = name.partition("(")
    if baseline in makers:
        options = _keywords(name, bracket + arguments)
        check_options(makers[baseline], options)
        return makers[baseline](**options)
    path = Path(name)
    if path.suffix != ".py" and (path.exists() or path.suffix in (".safetensors", ".zip")):
        return load_policy(path)
    if split_name(name)[0]:
        return load_object(name)
    raise unknown("controller", name, makers)


def _keywords(name: str, arguments: str) -> dict[str, Any]:
    try:
        call = ast.parse("_" + (arguments or "()"), mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"cannot read the options of {name!r}; write them as in mpc(horizon=10)")


def _reset(controller: Any) -> Any:
    if hasattr(controller, "reset"):
        controller.reset()
    return controller


def _function(controller: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(controller, "predict", controller)
    if not callable(function):
        raise InputError(
            f"{controller!r} is not a controller: it has no predict, nor is it callable"
        )
    if function is not controller and "deterministic" in option_names(function):
        return partial(function, deterministic=True)
    return function


def _face_views(model: Any, simulator: Simulator) -> Mapping[str, RoleView] | None:
    """A model that was trained on one of our faces must be shown what that face showed it."""
    spaces = getattr(model, "observation_space", None), getattr(model, "action_space", None)
    for normalize in (True, False):
        views = {name: RoleView(role, normalize) for name, role in simulator.spec.roles.items()}
        if all((view.observation_space, view.action_space) == spaces for view in views.values()):
            return views
    return None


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
