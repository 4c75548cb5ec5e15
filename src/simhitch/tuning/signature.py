"""Reads the numbers that a class, a function or a baseline takes."""

import inspect
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from simhitch.contract import InputError, Simulator, unknown
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import CLASSICAL
from simhitch.controllers.resolve import baselines
from simhitch.files.strict_json import name_of
from simhitch.loading.user_code import check_options, load_object, option_names, split_name
from simhitch.optimizing.parameters import Tunable
from simhitch.tuning.ranges import Range, is_whole, named_parameters, numbers_in, range_around

_WHOLE = {"int": True, "'int'": True, "float": False, "'float'": False}


def target_of(controller: Any) -> tuple[Any, Mapping[str, Any]]:
    """A name, a class or a function; and the arguments that come with it."""
    if isinstance(controller, str):
        call = ControllerCall.parse(controller)
        return call.name, call.arguments
    if isinstance(controller, partial) and not controller.args:
        return controller.func, controller.keywords
    return controller, {}


def means_classical(target: Any, simulator: Simulator) -> bool:
    """A baseline called `pid` or `constant` is meant only if it has arguments to tune."""
    if not isinstance(target, str) or target not in CLASSICAL:
        return False
    return not ((own := simulator.baselines().get(target)) and option_names(own))


def tunable_of(
    target: Any, given: Mapping[str, Any], ranges: Mapping[str, Range], simulator: Simulator
) -> Tunable:
    """With no ranges, it varies each numeric default that is not `given`; or else those given."""
    taken = _signature(target, given, ranges, simulator)
    values = {name: each.default for name, each in taken.items()} | dict(given)
    whole = {
        name: _WHOLE.get(inspect.formatannotation(each.annotation)) for name, each in taken.items()
    }
    for name in given.keys() & taken.keys():  # `gain=2` does not make a real gain whole
        if whole[name] is None and isinstance(taken[name].default, float):
            whole[name] = False
    if ranges:
        parameters = named_parameters(ranges, values, whole)
    else:
        numbers = [each for name, value in values.items() for each in numbers_in(value, (name,))]
        parameters = [
            range_around(value, counts).parameter(path, counts)
            for path, value in [each for each in numbers if each[0][0] not in given] or numbers
            for counts in [is_whole(path, value, whole)]
        ]
    varied = {each.path[0] for each in parameters}
    for name, value in values.items():
        if value is inspect.Parameter.empty and name not in varied:
            raise InputError(
                f"{name_of(target)} has no default for {name}; give --vary {name}=LOW:HIGH, or a"
                f" value as in {name_of(target)}({name}=1.5)"
            )
    if not parameters:
        raise InputError(
            f"{name_of(target)} has no argument with a numeric default, so there is nothing to"
            " tune; make its numbers arguments, or name them with --vary NAME=LOW:HIGH"
        )
    arguments = {name: each for name, each in values.items() if name in given or name in varied}
    return Tunable(target, arguments, parameters)


def _signature(
    target: Any, given: Mapping[str, Any], varied: Iterable[str], simulator: Simulator
) -> dict[str, inspect.Parameter]:
    """Its keywords. One that takes any keyword takes those that are varied."""
    makers, found = baselines(simulator), target
    is_baseline = isinstance(target, str) and target in makers
    if isinstance(target, str):
        if not is_baseline and not split_name(target)[0]:
            raise unknown("controller to tune", target, {**makers, **CLASSICAL})
        found = makers[target] if is_baseline else load_object(target)
    if not (is_baseline or inspect.isclass(found) or inspect.isroutine(found)):
        raise InputError(
            f"{name_of(target)} is made already, so its numbers cannot be varied; give its class,"
            " or a function with numeric arguments"
        )
    check_options(found, given)
    taken = list(inspect.signature(found).parameters.values())
    taken = taken if is_baseline or inspect.isclass(found) else taken[1:]  # the observation
    if any(each.kind is each.VAR_KEYWORD for each in taken):
        names = filter(str.isidentifier, varied)
        taken = [*(inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names), *taken]
    return {e.name: e for e in taken if e.kind in (e.POSITIONAL_OR_KEYWORD, e.KEYWORD_ONLY)}
