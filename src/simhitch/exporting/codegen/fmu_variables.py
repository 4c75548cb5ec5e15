"""An FMU's variables: the policy's fields, and those that work its guard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from simhitch.contract import Array, Column, Real
from simhitch.exporting.codegen.about import entry_range
from simhitch.exporting.codegen.text import distinct, printable
from simhitch.policy.guard import FADE_STEPS, Guard

_LARGEST_INTEGER = 2**31 - 1
_STATUS = (
    "What the guard found, summed: 1 not finite, 2 out of range, 4 nothing allowed (all faults);"
    " 8 far from what training saw."
)
_ALLOWED = "Whether this alternative may be chosen."
_APPLIED = "The actuator's real position. It is read only with manual or use_applied."
_USE_APPLIED = "At each sample, tell the policy what was really applied."
_MANUAL = "While true, the outputs follow the applied inputs. Then the policy takes over."
_FADE = "Samples over which the policy fades in after manual."
_SAMPLE_TIME = "The time between two decisions. With 0, it decides at each communication step."


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    """Real, Integer or Boolean."""
    causality: str
    description: str
    start: float = 0
    unit: str = ""


def fmu_variables(guard: Guard) -> dict[str, list[Variable]]:
    """In groups, whose names the C code uses. A variable's place is its value reference."""
    role, sample_time = guard.role, guard.policy.sample_time
    middles = {name: ends.mean(axis=0) for name, ends in guard.ranges.familiar.items()}
    readings = list(_entries(role.columns, "input", middles))
    taken = {each.name for each in readings}
    actions = [
        replace(each, name=f"action.{each.name}") if each.name in taken else each
        for each in _entries(role.action, "output", {})
    ]
    seconds = (sample_time.seconds or sample_time.value) if sample_time else 0.0
    groups = {
        "READINGS": readings,
        "ACTIONS": actions,
        "STATUS": [Variable("status", "Integer", "output", _STATUS)],
        "ALLOWED": [
            Variable(f"allowed.{name}[{number + 1}]", "Boolean", "input", _ALLOWED, start=1)
            for name, choice in guard.policy.action_codec.choices.items()
            for number in range(choice.alternatives)
        ],
        "APPLIED": [
            Variable(f"applied.{each.name}", each.kind, "input", _APPLIED, start, each.unit)
            for each, start in zip(actions, guard.resting, strict=True)
        ],
        "USE_APPLIED": [Variable("use_applied", "Boolean", "input", _USE_APPLIED)],
        "MANUAL": [Variable("manual", "Boolean", "input", _MANUAL)],
        "FADE_STEPS": [Variable("fade_steps", "Integer", "parameter", _FADE, FADE_STEPS)],
        "SAMPLE_TIME": [Variable("sample_time", "Real", "parameter", _SAMPLE_TIME, seconds, "s")],
        "TIME": [Variable("time", "Real", "independent", "The time.", unit="s")],
    }
    names = iter(distinct(printable(each.name) for group in groups.values() for each in group))
    return {
        key: [replace(each, name=next(names)) for each in group] for key, group in groups.items()
    }


def _entries(
    fields: Mapping[str, Column], causality: str, starts: Mapping[str, Array]
) -> Iterator[Variable]:
    """An array's entries are counted from 1, as FMI counts. An input has no min or max, since a
    tool would else stop the run at the very reading that the guard is there for.
    """
    for name, field in fields.items():
        is_real = isinstance(field, Real)
        for index in np.ndindex(field.shape):
            low, high = (float(end[index]) for end in field.bounds)
            start = float(np.broadcast_to(starts.get(name, 0), field.shape)[index])
            start = start if abs(start) < _LARGEST_INTEGER else min(max(0, low), high)
            entry = f"[{','.join(str(each + 1) for each in index)}]" if index else ""
            yield Variable(
                name + entry,
                "Real" if is_real else "Integer",
                causality,
                printable(f"{entry_range(field, index)} {getattr(field, 'unit', '')}".strip()),
                start if is_real else round(start),
                printable(field.unit).strip() if isinstance(field, Real) else "",
            )
