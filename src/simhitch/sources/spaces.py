"""Reads a Gymnasium or gym space as named fields, and converts values both ways."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from simhitch.contract import Choice, Column, InputError, Integer, Real, SimulatorError
from simhitch.core.worlds import NOTHING, Record

MASK = "action_mask"
_Path: TypeAlias = tuple[Any, ...]


def space_kind(space: object) -> str:
    """The name of a space's standard class. Old gym's classes have the same names."""
    known = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    names = [cls.__name__ for cls in type(space).__mro__]
    return next((name for name in names if name in known), names[0])


class Spaces:
    """One agent's observation and action spaces.

    A leaf is named by its path, as in `arm.joints`; a space that is not nested is called
    `observation` or `action`. An `action_mask` entry of a Dict is a mask, and not a field.
    """

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        observed = dict(_leaves(observation_space))
        acted = dict(_leaves(action_space))
        self.action = {_name(path, "action"): _field(path, space) for path, space in acted.items()}
        self._choices = {name: f for name, f in self.action.items() if isinstance(f, Choice)}
        self._mask_inside = bool(self._choices) and len(observed) > 1 and (MASK,) in observed
        if self._mask_inside:
            del observed[(MASK,)]
        self.observation = {
            _name(path, "observation"): _field(path, space) for path, space in observed.items()
        }
        self._observed = dict(zip(self.observation, observed.items(), strict=True))
        self._paths = list(zip(self.observation, observed, strict=True))
        self.write: Callable[[Record], Any] = _writer(action_space, ())
        """An action in the form that the environment takes."""

    def read(self, observation: Any) -> dict[str, Any]:
        """An observation by field name. Arrays are copied, since an environment may reuse them."""
        record = {}
        for name, path in self._paths:
            value = observation
            try:
                for key in path:
                    value = value[key]
            except (KeyError, IndexError, TypeError):
                cause = f"is missing from the observation {reprlib.repr(observation)}"
                raise SimulatorError(cause, field=name) from None
            record[name] = value.copy() if type(value) in (np.ndarray, list) else value
        return record

    def allowed(self, observation: Any, info: Any) -> Record:
        """The mask in an observation or its info, by action field."""
        if self._mask_inside:
            return self.split_mask(observation[MASK])
        return self.split_mask(info[MASK]) if info and MASK in info else NOTHING

    def split_mask(self, mask: Any) -> Record:
        """One mask over all Choice actions, flat or in parts, as a mask for each."""
        if mask is None or not self._choices:
            return NOTHING
        parts = mask.values() if isinstance(mask, Mapping) else mask
        flat = np.array(mask).ravel() if isinstance(mask, np.ndarray) else np.hstack(list(parts))
        ends = np.cumsum([field.counts.sum() for field in self._choices.values()])
        if len(flat) != ends[-1]:
            raise SimulatorError(f"has {len(flat)} entries for {ends[-1]} actions", field=MASK)
        return dict(zip(self._choices, np.split(flat, ends[:-1]), strict=True))

    def repairs(self, earlier: Any, observation: Any) -> Iterator[str]:
        """What `read` puts right, judged from two observations in a row."""
        for name, (path, space) in self._observed.items():
            before, value = earlier, observation
            for key in path:
                before, value = before[key], value[key]
            if isinstance(value, np.ndarray):
                if space_kind(space) == "Box" and value.dtype != space.dtype:
                    yield f"{name!r} is {value.dtype} in a {space.dtype} space, so it is converted"
                if isinstance(before, np.ndarray) and np.shares_memory(before, value):
                    yield f"{name!r} reuses one buffer, so it is copied"


def _name(path: _Path, whole: str) -> str:
    return ".".join(map(str, path)) or whole


def _children(space: Any) -> Mapping[Any, Any] | None:
    kind = space_kind(space)
    if kind == "Tuple":
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if kind == "Dict" else None


def _leaves(space: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    children = _children(space)
    if children is None:
        yield path, space
    else:
        for key, child in children.items():
            yield from _leaves(child, (*path, key))


def _field(path: _Path, space: Any) -> Column:
    match space_kind(space):
        case "Box":
            number = Real if np.issubdtype(space.dtype, np.floating) else Integer
            return number(space.low, space.high, shape=space.shape)
        case "Discrete":
            return Choice(space.n, first=getattr(space, "start", 0))
        case "MultiDiscrete":
            return Choice(space.nvec, first=getattr(space, "start", 0))
        case "MultiBinary":
            return Choice(2, shape=space.shape)
    raise InputError(
        f"{_name(path, 'a space')} is {reprlib.repr(space)}, which has no fixed numeric shape;"
        " use Box, Discrete, MultiDiscrete or MultiBinary, in any nest of Dict and Tuple"
    )


def _writer(space: Any, path: _Path) -> Callable[[Record], Any]:
    children = _children(space)
    if children is not None:
        writers = {key: _writer(child, (*path, key)) for key, child in children.items()}
        if space_kind(space) == "Tuple":
            return lambda action: tuple(write(action) for write in writers.values())
        return lambda action: {key: write(action) for key, write in writers.items()}
    name = _name(path, "action")
    if space_kind(space) == "Discrete":
        return lambda action: action[name]
    return lambda action: np.asarray(action[name], space.dtype)
