"""The test vectors that an export carries: episodes, then every guard, with what Python answers."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.exporting.agreement import action_ranges, drawn_sample
from simhitch.exporting.codegen.tables import Table, guard_tables
from simhitch.policy import Sample, Status
from simhitch.policy.flat import flatten, masks_of, unflatten
from simhitch.policy.guard import FADE_STEPS, Guard

_DRAWN_STEPS = 60
_MOST_SENSORS = 6  # that are made to fail
_LONG_FAULT = 4  # steps


class Call(IntEnum):
    """What is called before a step."""

    NOTHING = 0
    RESET = 1
    APPLIED = 2
    TAKE_OVER = 3


class _Step(NamedTuple):
    readings: Array
    allowed: Array
    call: Call = Call.NOTHING
    given: Array | None = None
    """The call's action. By default, the last step's."""


@dataclass(frozen=True)
class Vectors:
    tables: list[Table]
    steps: int
    real_steps: int
    """How many came from real episodes."""
    real_faults: list[str]
    """What the guard found at each of those that it took for a fault."""


def make_vectors(guard: Guard, sample: Sample | None) -> Vectors:
    real_steps = len(sample.readings) if sample else 0
    sample = sample or drawn_sample(guard.policy, _DRAWN_STEPS)
    # Each recorded step is told its last action, as a plant would tell it. A controller that is
    # not stable by itself would else blow up the rounding errors of the target.
    steps = [
        _Step(readings, allowed, Call.RESET if is_first else Call.APPLIED)
        for readings, allowed, is_first in zip(*sample, strict=True)
    ]
    steps += _guard_steps(guard, sample)

    role, state = guard.role, guard.start(1)
    action = np.zeros(len(guard.resting), np.float32)
    rows: list[tuple[object, ...]] = []
    real_faults = []
    for step in steps:
        given = action if step.given is None else step.given.astype(np.float32)
        if step.call == Call.RESET:
            state = guard.start(1)
        elif step.call == Call.APPLIED:
            state = guard.applied(state, given[None].astype(float))
        elif step.call == Call.TAKE_OVER:
            state = guard.take_over(state, given[None].astype(float), FADE_STEPS)
        observation = unflatten(role.columns, step.readings[None].astype(float))
        actions, state = guard.step(observation, masks_of(role.action, step.allowed[None]), state)
        action, status = flatten(role.action, actions)[0].astype(np.float32), guard.status(state)[0]
        if len(rows) < real_steps and status & Status.OUT_OF_RANGE:
            real_faults.append(str(guard.ranges.explain(observation)))
        rows.append((step.call, given, step.readings, step.allowed, action, status))

    calls, givens, readings, allowed, due, statuses = map(np.array, zip(*rows, strict=True))
    origin = "real episodes" if real_steps else "random readings"
    meaning = f"Test vectors: {len(sample.readings)} steps of {origin}, and then faults."
    tables = [
        Table("VECTOR_READINGS", "float", readings, meaning),
        *([Table("VECTOR_ALLOWED", "int", allowed)] if allowed.size else []),
        Table("VECTOR_CALL", "int", calls, "What is called before each step."),
        Table("VECTOR_GIVEN", "float", givens, "The action that it is called with."),
        Table("VECTOR_DUE", "float", due, "The action that simhitch gives."),
        Table("VECTOR_STATUS", "int", statuses),
        Table("VECTOR_RANGE", "float", action_ranges(role.action, due[: len(sample.readings)])),
    ]
    return Vectors(tables, len(steps), real_steps, real_faults)


def _guard_steps(guard: Guard, sample: Sample) -> Iterator[_Step]:
    tables = {each.name: each.values for each in guard_tables(guard)}
    sound = itertools.cycle(map(_Step, sample.readings, sample.allowed))

    def spoilt(place: int, value: float) -> _Step:
        step = next(sound)
        readings = step.readings.copy()
        readings[place] = value
        return step._replace(readings=readings)

    yield spoilt(0, math.nan)._replace(call=Call.RESET)
    size = sample.readings.shape[1]
    for place in np.unique(np.linspace(0, size - 1, _MOST_SENSORS).astype(int)):
        low, high, far = (
            tables[each][place] for each in ("VALID_LOW", "VALID_HIGH", "FAMILIAR_HIGH")
        )
        values = [math.nan, -math.inf, low - abs(low) / 100 - 1, high + abs(high) / 100 + 1]
        values += [low + 0.5] if tables["WHOLE_READING"][place] else []
        values += [np.nextafter(np.float32(far), np.float32(high))] if far < high else []
        yield next(sound)
        yield from (spoilt(place, value) for value in values)
    yield next(sound)
    yield from (spoilt(size - 1, math.nan) for _ in range(_LONG_FAULT))
    yield (step := next(sound))._replace(allowed=np.zeros_like(step.allowed))

    low, high = tables["LOWEST_ACTION"], tables["HIGHEST_ACTION"]
    position = (
        guard.resting + np.where(high - low < 1e30, (high + low) / 2 - guard.resting, 1) * 0.7
    )
    yield next(sound)._replace(call=Call.APPLIED, given=position)
    yield next(sound)._replace(call=Call.APPLIED, given=position * math.nan)
    yield next(sound)._replace(call=Call.TAKE_OVER, given=position)
    yield from (next(sound) for _ in range(FADE_STEPS + 1))
