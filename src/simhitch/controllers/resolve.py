"""The one place where a controller's name becomes a controller."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from simhitch.contract import Controller, InputError, SimhitchError, Simulator, unknown
from simhitch.controllers.basic import (
    CopyingController,
    FlatController,
    FunctionController,
    RandomController,
)
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import CLASSICAL, lacks_numbers
from simhitch.controllers.sb3 import Sb3Controller, is_sb3_model
from simhitch.loading.user_code import (
    check_options,
    describe,
    load_object,
    option_names,
    split_name,
)
from simhitch.policy import Policy, load_policy
from simhitch.targets.spaces import RoleView, normalize_of

__all__ = ["FlatController", "baselines", "classical_policy", "make_controller", "untuned_call"]


def baselines(simulator: Simulator) -> Mapping[str, Callable[..., Controller]]:
    return {**simulator.baselines(), "random": lambda: RandomController(simulator)}


def make_controller(controller: Any, simulator: Simulator) -> Controller:
    """From a baseline's name, a policy file, `file.py:name`, a `Policy`, a `Controller`, a function
    of one observation, or an object with `predict`. A name may have arguments, as a
    `ControllerCall` reads them; `pid` and `constant` must have theirs.

    A class is made anew, and an object with `reset` is copied and reset, for each agent of each
    episode. Anything else is shared, so it must keep no memory.
    """
    if isinstance(controller, str | os.PathLike):
        return _from_name(os.fspath(controller), simulator)
    if isinstance(controller, ControllerCall):
        return _from_call(controller, simulator)
    made = controller.func if isinstance(controller, partial) else controller
    if inspect.isclass(made):
        return _from_class(made, controller, simulator)
    if isinstance(controller, Controller):
        return CopyingController(controller)
    if isinstance(controller, Policy):
        return controller.controller(simulator.spec)
    if is_sb3_model(controller):
        return Sb3Controller(controller, simulator)
    function = _function(controller)
    if views := _face_views(controller, simulator):
        return FlatController(function, views)
    if hasattr(controller, "reset"):
        return FunctionController(simulator, lambda: _function(_reset(copy.deepcopy(controller))))
    return FunctionController(simulator, lambda: function)


def classical_policy(call: Any, simulator: Simulator) -> Policy | None:
    """If it is a `ControllerCall` of our `pid` or `constant`."""
    if not isinstance(call, ControllerCall) or not _is_classical(call, simulator):
        return None
    _check_arguments(call, CLASSICAL[call.name], simulator.spec)
    if lacks_numbers(call.name, call.arguments):
        raise InputError(f"{call} needs its numbers; `simhitch tune SOURCE {call}` finds them")
    return CLASSICAL[call.name](simulator.spec, **call.arguments)


def untuned_call(controller: Any, simulator: Simulator) -> ControllerCall | None:
    """If it names our `pid` or `constant`, and leaves the numbers to be found."""
    if not isinstance(controller, str) or os.path.exists(controller):
        return None
    if not _is_classical(call := ControllerCall.parse(controller), simulator):
        return None
    _check_arguments(call, CLASSICAL[call.name], simulator.spec)
    return call if lacks_numbers(call.name, call.arguments) else None


def _is_classical(call: ControllerCall, simulator: Simulator) -> bool:
    """Whether it means our `pid` or `constant`, and not a baseline that takes its arguments."""
    own = simulator.baselines().get(call.name)
    return call.name in CLASSICAL and not (own and call.arguments.keys() <= {*option_names(own)})


def _from_name(text: str, simulator: Simulator) -> Controller:
    makers, suffix = baselines(simulator), Path(text).suffix
    is_file = suffix != ".py" and (os.path.exists(text) or suffix in (".safetensors", ".zip"))
    if is_file and text not in makers:
        return load_policy(text).controller(simulator.spec)
    return _from_call(ControllerCall.parse(text), simulator)


def _from_call(call: ControllerCall, simulator: Simulator) -> Controller:
    if policy := classical_policy(call, simulator):
        return policy.controller(simulator.spec)
    makers = baselines(simulator)
    if call.name in makers:
        _check_arguments(call, makers[call.name])
        return make_controller(_built(partial(makers[call.name], **call.arguments)), simulator)
    if not split_name(call.name)[0]:
        raise unknown("controller", call.name, {**makers, **CLASSICAL})
    found = load_object(call.name)
    if inspect.isclass(found):
        _check_arguments(call, found)
        return _from_class(found, lambda: found(**copy.deepcopy(call.arguments)), simulator)
    if not call.arguments:
        return make_controller(found, simulator)
    if not callable(found) or hasattr(found, "predict") or hasattr(found, "reset"):
        raise InputError(f"{call.name} is made already, so it takes no arguments; name its class")
    _check_arguments(call, found, "the observation")
    return FunctionController(simulator, lambda: partial(found, **copy.deepcopy(call.arguments)))


def _check_arguments(call: ControllerCall, function: Callable[..., Any], *first: Any) -> None:
    try:
        check_options(function, call.arguments)
        inspect.signature(function).bind(*first, **call.arguments)
    except (InputError, TypeError) as error:
        hint = ". A function's first argument is the observation" if first else ""
        raise InputError(f"{call}: {error}{hint * isinstance(error, TypeError)}") from None


def _from_class(kind: type, make: Callable[[], Any], simulator: Simulator) -> Controller:
    if issubclass(kind, Controller):
        return CopyingController(_built(make))
    return FunctionController(simulator, lambda: _function(_reset(make())))


def _built(make: Callable[[], Controller]) -> Controller:
    try:
        return make()
    except SimhitchError:
        raise
    except Exception as error:
        raise InputError(f"making the controller raised {describe(error)}") from error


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
    known = normalize_of(spaces[0])
    for normalize in (True, False) if known is None else (known,):
        views = {name: RoleView(role, normalize) for name, role in simulator.spec.roles.items()}
        if all((view.observation_space, view.action_space) == spaces for view in views.values()):
            return views
    return None
