"""`pid` and `constant` with their numbers given, for any source."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Column, Field, InputError, Set, Spec, Values, unknown
from simhitch.modelling.values import at_rest
from simhitch.modelling.values import constant as fitted_value
from simhitch.policy import Pid, PidLoop, Policy
from simhitch.policy.pid import Entry

FILTER_SHARE = 0.1
"""Of the derivative time: the usual filter."""


def constant(spec: Spec, /, **values: Any) -> Policy:
    """Each action at the value given under its name, or else at rest."""
    fixed = _fixed(spec, values)
    roles = {n: Pid(r, fixed[n], sample_time=spec.sample_time) for n, r in spec.roles.items()}
    return Policy(roles, {"simulator": spec.name, "algorithm": "constant"})


def pid(
    spec: Spec,
    /,
    *,
    pairs: Mapping[str, str] | None = None,
    gain: Any = None,
    integral_time: Any = math.inf,
    derivative_time: Any = 0.0,
    filter_time: Any = None,
    bias: Any = None,
    feedforward: Mapping[str, Any] | None = None,
    nominal: Mapping[str, float] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> Policy:
    """A `PidLoop` from each measurement in `pairs` to its action; by default in declared order.

    Each setting, and each gain in `feedforward`, is one number for all loops or a list with one
    for each. `fixed` gives the actions that are in no loop, as `constant` takes them.
    """
    pairs = checked_pairs(spec, pairs) if pairs else pairs_in_order(spec)
    given = {"gain": gain, "integral_time": integral_time, "derivative_time": derivative_time}
    given |= {} if filter_time is None else {"filter_time": filter_time}
    given |= {} if bias is None else {"bias": bias}
    settings = {name: _by_loop(name, value, len(pairs)) for name, value in given.items()}
    ahead = {name: _by_loop(name, v, len(pairs)) for name, v in _dict("feedforward", feedforward)}
    around = {name: _by_loop(name, value, 1)[0] for name, value in _dict("nominal", nominal)}
    held, roles = _fixed(spec, dict(_dict("fixed", fixed))), {}
    for name, role in spec.roles.items():
        prefix, loops = role_prefix(spec, name), []
        for number, (measured, manipulated) in enumerate(pairs.items()):
            if measured in measurements(spec, name):
                action = Entry.find(manipulated.removeprefix(prefix), role.action, "action")
                rest = action.of(
                    at_rest(role.action)[action.field], role.action[action.field].shape
                )
                own: dict[str, Any] = {key: each[number] for key, each in settings.items()}
                own = {"bias": rest, "filter_time": FILTER_SHARE * own["derivative_time"], **own}
                own["feedforward"] = {
                    key.removeprefix(prefix): by[number] for key, by in ahead.items() if by[number]
                }
                ends = measured.removeprefix(prefix), manipulated.removeprefix(prefix)
                loops.append(PidLoop(*ends, initial_output=rest, **own))
        centres = {k.removeprefix(prefix): v for k, v in around.items() if k.startswith(prefix)}
        roles[name] = Pid(role, held[name], loops, centres, spec.sample_time)
    return Policy(roles, {"simulator": spec.name, "algorithm": "pid"})


CLASSICAL: Mapping[str, Callable[..., Policy]] = {"pid": pid, "constant": constant}


def lacks_numbers(name: str, arguments: Mapping[str, Any]) -> bool:
    return "gain" not in arguments if name == "pid" else not arguments


def role_prefix(spec: Spec, role: str) -> str:
    """What tells a role's fields from another's."""
    return f"{role}." if len(spec.roles) > 1 else ""


def named_entries(fields: Mapping[str, Field], prefix: str = "") -> dict[str, Entry]:
    """Each number of these fields by its name, such as "flow" or "level[0]". Sets have none."""
    return {
        prefix + name + (str(list(index)) if math.prod(each.shape) > 1 else ""): Entry(name, place)
        for name, each in fields.items()
        if not isinstance(each, Set)
        for place, index in enumerate(np.ndindex(each.shape))
    }


def measurements(spec: Spec, role: str) -> dict[str, Entry]:
    """The numbers that have a set point."""
    return named_entries(spec.roles[role].loops, role_prefix(spec, role))


def inputs(spec: Spec, role: str) -> dict[str, Entry]:
    return named_entries(spec.roles[role].action, role_prefix(spec, role))


def action_fields(spec: Spec) -> dict[str, Column]:
    """Of all roles, by the names that `constant` takes."""
    return {
        role_prefix(spec, role) + name: field
        for role, each in spec.roles.items()
        for name, field in each.action.items()
    }


def checked_pairs(spec: Spec, pairs: Any) -> dict[str, str]:
    """Refuses a source with no set points, too."""
    roles = {name: role for role in spec.roles for name in measurements(spec, role)}
    if not roles:
        raise InputError(
            f"pid needs a set point, and {spec.name} declares none; give an observed field"
            ' setpoint="NAME" or a number, in its Model or in a task file'
        )
    for measured, manipulated in _dict("pairs", pairs):
        if measured not in roles:
            raise unknown("measurement with a set point", measured, roles)
        if not isinstance(manipulated, str) or manipulated not in inputs(spec, roles[measured]):
            raise unknown("action", manipulated, inputs(spec, roles[measured]))
    if pairs and len(set(pairs.values())) < len(pairs):
        raise InputError(f"each loop needs an action of its own, and the pairs are {pairs}")
    return dict(pairs or {})


def pairs_in_order(spec: Spec) -> dict[str, str]:
    return checked_pairs(
        spec,
        {
            measured: manipulated
            for role in spec.roles
            for measured, manipulated in zip(
                measurements(spec, role), inputs(spec, role), strict=False
            )
        },
    )


def _fixed(spec: Spec, values: Mapping[str, Any]) -> dict[str, Values]:
    fields, checked = action_fields(spec), {}
    for name, value in values.items():
        if name not in fields:
            raise unknown("action", name, fields)
        try:
            whole = np.full(fields[name].shape, value) if isinstance(value, int | float) else value
            checked[name] = fitted_value(fields[name], whole)
        except InputError as error:
            raise InputError(f"the action {name!r}: {error}") from None
    return {
        role: {
            name: np.broadcast_to(checked.get(role_prefix(spec, role) + name, rest), shape)
            for name, rest in at_rest(each.action).items()
            for shape in [each.action[name].shape]
        }
        for role, each in spec.roles.items()
    }


def _dict(name: str, given: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(given, Mapping | None) or not all(isinstance(k, str) for k in given or ()):
        raise InputError(f"{name} must be a dict by name, not {given!r}")
    return iter((given or {}).items())


def _by_loop(name: str, value: Any, loops: int) -> list[float]:
    try:
        return list(map(float, np.broadcast_to(np.asarray(value, float), loops)))
    except (TypeError, ValueError):
        each = f", or a list of one for each of {loops} loops" * (loops > 1)
        raise InputError(f"{name} must be a number{each}, not {value!r}") from None
