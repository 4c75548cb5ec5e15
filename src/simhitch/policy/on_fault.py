"""What the user wants a fault to do, checked against the policy."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simhitch.contract import Array, Choice, Column, InputError, Real, unknown
from simhitch.encoding.natural import from_natural
from simhitch.policy.fit import explain_unlike
from simhitch.policy.flat import flatten
from simhitch.policy.pid import Pid
from simhitch.policy.role import RolePolicy

HOLD = "hold"


class OnFault(NamedTuple):
    """With neither a safe action nor a fallback, the last action is held."""

    safe_action: Array | None = None
    """Flat. NaN stands for a number that is held."""
    fallback: RolePolicy | Pid | Callable[[Any], Any] | None = None


def for_each_role(on_fault: Any, policies: Mapping[str, RolePolicy | Pid]) -> dict[str, OnFault]:
    if isinstance(on_fault, str):
        if on_fault != HOLD:
            raise unknown("answer to a fault", on_fault, [HOLD])
        return dict.fromkeys(policies, OnFault())
    if fallbacks := getattr(on_fault, "roles", None):
        return {name: _fallback(fallbacks, name, each) for name, each in policies.items()}
    if callable(on_fault):
        return dict.fromkeys(policies, OnFault(fallback=on_fault))
    given = {name: from_natural(each.role.action, on_fault) for name, each in policies.items()}
    known = [field for each in policies.values() for field in each.role.action]
    for field in (field for each in given.values() for field in each if field not in known):
        raise unknown("action", field, known)
    return {name: _safe_action(each.role.action, given[name]) for name, each in policies.items()}


def _fallback(
    fallbacks: Mapping[str, RolePolicy | Pid], name: str, policy: RolePolicy | Pid
) -> OnFault:
    if name not in fallbacks and len(fallbacks) > 1:
        raise InputError(f"the fallback has no role {name!r}, only {', '.join(fallbacks)}")
    fallback = fallbacks.get(name) or next(iter(fallbacks.values()))
    if unlike := explain_unlike(fallback.role, policy.role):
        raise InputError(f"the fallback cannot stand in for the policy: {unlike}")
    if len({each.sample_time for each in (fallback, policy)} - {None}) > 1:
        raise InputError(
            f"the fallback's sample time is {fallback.sample_time}, but the policy's is"
            f" {policy.sample_time}"
        )
    return OnFault(fallback=fallback)


def _safe_action(fields: Mapping[str, Column], given: Mapping[str, Any]) -> OnFault:
    values = {
        name: _safe_value(name, field, given[name])
        if name in given
        else np.full(field.shape, np.nan)
        for name, field in fields.items()
    }
    return OnFault(safe_action=flatten(fields, values)[0])


def _safe_value(name: str, field: Column, given: Any) -> Array:
    if isinstance(field, Choice) and field.names and isinstance(given, str):
        if given not in field.names:
            raise unknown(f"alternative of {name!r},", given, field.names)
        given = field.bounds[0] + field.names.index(given)
    try:
        value = np.broadcast_to(np.asarray(given, float), field.shape)
    except (TypeError, ValueError):
        due = f"numbers of shape {field.shape}" if field.shape else "one number"
        raise InputError(f"the safe action's {name!r} must be {due}, not {given!r}") from None
    low, high = field.bounds
    is_whole = isinstance(field, Real) or np.all(value == np.rint(value))
    if not (is_whole and np.all(np.isfinite(value) & (low <= value) & (value <= high))):
        kind = "" if isinstance(field, Real) else "a whole number "
        raise InputError(
            f"the safe action's {name!r} is {given!r}, but must be {kind}from {low} to {high}"
        )
    return value
