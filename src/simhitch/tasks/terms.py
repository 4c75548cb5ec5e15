"""Reads a task file's sample time, limits, signals and weights."""

import math
import re
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, InputError, Limit, SampleTime, SimulatorError, unknown
from simhitch.modelling.signals import Function, Signal, steps, table
from simhitch.modelling.values import at

_DURATION = re.compile(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*([^\W\d]*)\s*")
_LIMIT_KEYS = ("of", "low", "high", "chance")
_STEPS_KEYS = ("every", "low", "high")
_TABLE_KEYS = ("table", "column", "interpolate", "period", "random_start")


def read_sample_time(written: Any) -> SampleTime:
    """A bare number is in seconds."""
    if not (found := _DURATION.fullmatch(str(written))):
        raise InputError(f'sample_time must be as in "5 s" or "0.1 min", not {written!r}')
    return SampleTime(float(found[1]), found[2] or "s")


def read_limits(written: Mapping[str, Any]) -> dict[str, Limit]:
    """Without `of`, a limit is of the field that has its name."""
    limits = {}
    for name, each in written.items():
        with at(f"[limits] {name}"):
            if not isinstance(each, dict):
                raise InputError('write it as in { of = "level", high = 16, chance = 0.01 }')
            _check_keys(each, _LIMIT_KEYS)
            given: dict[str, Any] = {"of": name} | each
            limits[name] = Limit(**given)
    return limits


def read_signal(
    written: Any, find_table: Callable[[str], Path], find_function: Callable[[str], Any]
) -> Signal:
    match written:
        case {"table": str(path)}:
            _check_keys(written, _TABLE_KEYS)
            others = {key: each for key, each in written.items() if key != "table"}
            return table(find_table(path), **others)
        case {"every": _}:
            _check_keys(written, _STEPS_KEYS)
            return steps(**written)
        case str() if re.search(r":[\w.]+$", written) and not written.lower().endswith(".csv"):
            return Function(find_function(written))
        case str() if re.search(r"\.(?!py$)\w+$", written):
            return table(find_table(written))
    raise InputError(
        'a signal is { every = 200 } for random steps, "file.csv", { table = "file.csv", ... } or'
        f' "file.py:function", not {reprlib.repr(written)}'
    )


def weighted_sum(weights: list[Any]) -> Callable[[Array], Array]:
    if not weights or not all(type(e) in (int, float) and math.isfinite(e) for e in weights):
        raise InputError(f"reward's weights must be numbers, not {reprlib.repr(weights)}")
    return partial(_weighed, weights)


def _weighed(weights: list[float], reward: Array) -> Array:
    parts = reward.reshape(len(reward), -1).T
    if len(parts) != len(weights):
        cause = f"has {len(parts)} parts, but the task file has {len(weights)} weights"
        raise SimulatorError(cause, field="reward")
    return np.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)))


def _check_keys(written: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in written:
        if key not in known:
            raise unknown("key", key, known)
