"""What an export says of itself: where it came from, its fields, and what a fault does."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simhitch.contract import Array, Choice, Column, Integer, Real, Set
from simhitch.policy import Pid, RolePolicy
from simhitch.policy.flat import places
from simhitch.policy.guard import Guard
from simhitch.version import __version__

_MOST_ENTRIES = 32  # of one field, to get a line each


def about_lines(guard: Guard, about: Mapping[str, Any]) -> list[str]:
    """Plain text, which is not yet safe for a comment."""
    policy, role = guard.policy, guard.role
    sample_time = policy.sample_time or "not declared; call it once for each step of the simulator"
    lines = [f"A controller, written by simhitch {__version__}.", ""]
    lines += [f"{name}: {value}" for name, value in about.items() if _is_short(value)]
    lines += [f"sample time: {sample_time}", f"at a fault: {at_a_fault(guard)}"]
    if role.rate_limited and not policy.state_size:
        lines.append("rate limits: left to the actuator, since this policy has no memory")
    unit = policy.sample_time.unit if policy.sample_time else "step"
    seen = policy.seen if isinstance(policy, RolePolicy) else {}
    lines += ["", "Observation, in physical units. An array's last index runs fastest."]
    lines += _field_lines(role.columns, seen, role.observation, unit)
    return [*lines, "", "Action, in physical units.", *_field_lines(role.action, {}, {}, unit)]


def at_a_fault(guard: Guard) -> str:
    assert guard.on_fault
    safe, fallback = guard.on_fault
    if safe is not None:
        given = [
            f"{name} = {_numbers(safe[place])}"
            for name, place in places(guard.role.action).items()
            if not np.isnan(safe[place]).all()
        ]
        return f"the safe action, {', '.join(given)}" + "; the rest is held" * int(
            np.isnan(safe).any()
        )
    if fallback is not None:
        if isinstance(fallback, Pid) and not fallback.loops:
            return "the fallback's constant action is given"
        kind = "a PID" if isinstance(fallback, Pid) else "another policy"
        return f"{kind} takes over; if that lacks a reading too, the last action is held"
    return "the last action is held"


def entry_range(field: Column, index: tuple[int, ...] | None = None) -> str:
    """Of one entry, or of the whole field."""
    low, high = (end if index is None else end[index] for end in field.bounds)
    if isinstance(field, Choice) and field.names:
        return ", ".join(f"{int(np.min(low)) + n} = {name}" for n, name in enumerate(field.names))
    kind = {Real: "", Integer: "a whole number, ", Choice: "a choice, "}[type(field)]
    if np.all(np.isinf(low) & np.isinf(high)):
        return f"{kind}no declared range"
    return f"{kind}{np.min(low):g} to {np.max(high):g}"


def _field_lines(
    fields: Mapping[str, Column],
    seen: Mapping[str, tuple[Array, Array]],
    declared: Mapping[str, Any],
    unit: str,
) -> Iterator[str]:
    for name, place in places(fields).items():
        field = fields[name]
        indices: list[tuple[int, ...] | None] = [None]
        is_in_set = bool(declared) and name not in declared
        if not is_in_set and 1 < math.prod(field.shape) <= _MOST_ENTRIES:
            indices = list(np.ndindex(field.shape))
        for offset, index in enumerate(indices):
            where = str(place.start + offset)
            if index is None and place.stop - place.start > 1:
                where += f"..{place.stop - 1}"
            facts = [entry_range(field, index), getattr(field, "unit", "")]
            text = " ".join(filter(None, facts))
            if isinstance(declared.get(name), Set):
                text += ": how many of the slots that follow are filled"
            if index is None and len(field.shape) > 1:
                text += f", shape {field.shape}"
            if isinstance(field, Real) and field.rate is not None:
                rate = np.broadcast_to(field.rate, field.shape)[index or ...]
                text += f", moves by at most {_numbers(np.unique(rate))} per {unit}"
            if name in seen:
                low, high = (np.asarray(end)[index or ...] for end in seen[name])
                text += f"; in training {low.min():g} to {high.max():g}"
            yield f"  [{where}] {name}{list(index) if index else ''}: {text}"


def _numbers(values: Array) -> str:
    return " ".join("held" if np.isnan(each) else f"{each:g}" for each in values)


def _is_short(value: Any) -> bool:
    return len(str(value)) <= 200
