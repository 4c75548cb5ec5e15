"""Which of a controller's numbers are varied, and over what range."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from simhitch.contract import InputError, unknown
from simhitch.optimizing.parameters import Parameter, Path, Scale, Tunable, natural_scale, path_name

MOST_PARAMETERS = 100
_REACH = 10  # the factor by which a default may change
_LARGEST = 1e30
_WORDS = "int", "real", "log", "linear"
_WRITTEN = re.compile(r"(.+?)=([^:=]+):([^:=]+)((?::[^:=]*)*)")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    words: frozenset[str] = frozenset()
    """Of int or real, and log or linear; where the user has said."""

    def parameter(self, path: Path, is_whole: bool) -> Parameter:
        low, high = self.low, self.high
        is_whole = is_whole and "real" not in self.words and not (low % 1 or high % 1)
        if is_whole := is_whole or "int" in self.words:
            low, high = math.ceil(low), math.floor(high)
        if not low < high:
            raise InputError(f"the range of {path_name(path)} holds fewer than two whole numbers")
        scale: Scale = "logarithmic" if "log" in self.words else natural_scale(low, high)
        return Parameter(path, low, high, "linear" if "linear" in self.words else scale, is_whole)


def read_ranges(given: Any) -> dict[str, Range]:
    """From "NAME=LOW:HIGH[:WORD]...", a list of those, or {name: (low, high[, word]...)}."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [_read(each) for each in (given if isinstance(given, list | tuple) else [given])]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"a name is varied twice, among {', '.join(name for name, _ in pairs)}")
    return {name: _range(name, ends) for name, ends in pairs}


def numbers_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The finite numbers in a value, which may be a list or a dict of them."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        yield path, value
    elif isinstance(value, list | tuple | dict):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(each, (*path, key))


def range_around(value: float, is_whole: bool) -> Range:
    if not value:
        return Range(0, _REACH) if is_whole else Range(-1, 1)
    near, far = float(f"{value / _REACH:.6g}"), float(f"{value * _REACH:.6g}")
    near = math.trunc(near) if is_whole else near
    return Range(min(near, far), max(near, far))


def named_parameters(
    ranges: Mapping[str, Range], values: Mapping[str, Any], whole: Mapping[str, bool | None]
) -> list[Parameter]:
    """A name of a list stands for each of its numbers. `whole` is what annotations say."""
    numbers = dict(each for name in values for each in numbers_in(values[name], (name,)))
    numbers |= {(name,): None for name in values if not any(path[0] == name for path in numbers)}
    parameters: dict[Path, Parameter] = {}
    for name, within in ranges.items():
        paths = [
            path
            for path in numbers
            if any(path_name(path[: end + 1]) == name for end in range(len(path)))
        ]
        if not paths:
            raise unknown("argument", name, [*values, *map(path_name, numbers)])
        for path in paths:
            parameters[path] = within.parameter(path, is_whole(path, numbers[path], whole))
    return list(parameters.values())


def is_whole(path: Path, value: Any, whole: Mapping[str, bool | None]) -> bool:
    annotated = whole.get(str(path[0]))
    return isinstance(value, Integral) if annotated is None else annotated


def with_ranges(tunable: Tunable, ranges: Mapping[str, Range]) -> Tunable:
    """These in place of its own, and beside the others. Only what is whole already stays so."""
    whole = dict.fromkeys(tunable.arguments, False)
    parameters = {each.path: each for each in tunable.parameters}
    for each in named_parameters(ranges, tunable.arguments, whole):
        was_whole = each.path in parameters and parameters[each.path].is_whole
        within = Range(each.low, each.high, frozenset(["int", "linear"]))
        parameters[each.path] = within.parameter(each.path, True) if was_whole else each
    return replace(tunable, parameters=list(parameters.values()))


def _read(text: Any) -> tuple[str, Sequence[Any]]:
    if found := _WRITTEN.fullmatch(str(text)):
        words = [each.strip().lower() for each in found[4].split(":")[1:]]
        return found[1].strip(), [found[2], found[3], *words]
    raise InputError(f"write a range as NAME=LOW:HIGH, as in gain=0.1:10, not {text!r}")


def _range(name: str, ends: Any) -> Range:
    try:
        low, high, *words = [ends] if isinstance(ends, str) else ends
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise InputError(f"the range of {name} needs two numbers, not {ends!r}") from None
    if not -_LARGEST < low < high < _LARGEST or high - low < 1e-9 * abs(high):
        raise InputError(f"the range of {name} must be finite and go up, not {low:g} to {high:g}")
    for word in words:
        if word not in _WORDS:
            raise unknown(f"word after the range of {name}:", word, _WORDS)
    if "log" in words and low <= 0 <= high:
        raise InputError(f"the range of {name} holds 0, so it cannot be logarithmic")
    return Range(low, high, frozenset(words))
