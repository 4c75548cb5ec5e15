"""Reads a Gymnasium or gym space as named fields, and converts values both ways."""

import copy
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from simhitch.contract import Choice, Column, InputError, Integer, Real, SimulatorError, Values
from simhitch.stepping.worlds import NOTHING, Record

MASK = "action_mask"
_Path: TypeAlias = tuple[Any, ...]
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
_TELLTALES = {"nvec": "MultiDiscrete", "low": "Box", "n": "Discrete"}


def space_kind(space: object) -> str:
    """The name of a space's standard class, which old gym shares; or of the one it looks like."""
    names = [cls.__name__ for cls in type(space).__mro__]
    names += [kind for attribute, kind in _TELLTALES.items() if hasattr(space, attribute)]
    return next((name for name in names if name in _KINDS), names[0])


class Spaces:
    """One agent's observation and action spaces.

    A leaf is named by its path, as in `arm.joints`; a space that is not nested is called
    `observation` or `action`. An `action_mask` entry of a Dict is a mask, and not a field.
    """

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        acted = _named(_leaves(action_space), "action")
        self.action = {name: _field(name, space) for name, (_, space) in acted.items()}
        self._choices = {name: f for name, f in self.action.items() if isinstance(f, Choice)}
        self._mask_paths = {name: acted[name][0] for name in self._choices}
        self._mask_size = sum(field.alternatives for field in self._choices.values())
        leaves = list(_leaves(observation_space))
        others = [(path, space) for path, space in leaves if path[:1] != (MASK,)]
        self.mask_inside = bool(self._choices) and 0 < len(others) < len(leaves)
        self._observed = _named(others if self.mask_inside else leaves, "observation")
        self.leaves = {name: space for name, (_, space) in self._observed.items()}
        self.observation = {name: _field(name, space) for name, space in self.leaves.items()}
        self.write: Callable[[Record], Any] = _writer(action_space, ())
        """An action in the form that the environment takes."""
        self.write_all: Callable[[Values], Iterable[Any]] = _column_writer(action_space, ())
        """The same for each row of a batch."""

    def read(self, observation: Any) -> dict[str, Any]:
        """An observation by field name. Arrays are copied, since an environment may reuse them."""
        record = self.parts(observation)
        for name, value in record.items():
            if type(value) is np.ndarray:
                record[name] = value.copy()
            elif isinstance(value, Sized):
                record[name] = copy.deepcopy(value)
        return record

    def read_all(self, observations: Sequence[Any]) -> dict[str, Any]:
        """Each field's value in each observation, not copied. Fails as subscripting does."""
        columns = {}
        for name, (path, _) in self._observed.items():
            values: Iterable[Any] = observations
            for key in path:
                values = map(itemgetter(key), values)
            columns[name] = list(values) if path else values
        return columns

    def overlap(self, one: Any, other: Any) -> bool:
        """Whether writing to one observation could change the other."""
        for path, _ in self._observed.values():
            for depth in range(len(path) + 1):
                if _overlap(_at(one, path[:depth]), _at(other, path[:depth])):
                    return True
        return False

    def allowed(self, observation: Any, info: Any) -> Record:
        """The mask in an observation or its info, by action field."""
        if self.mask_inside:
            if MASK not in observation:
                raise SimulatorError("is missing from the observation", field=MASK)
            return self.split_mask(observation[MASK])
        return self.split_mask(info[MASK]) if info and MASK in info else NOTHING

    def split_mask(self, mask: Any) -> Record:
        """One mask over all Choice actions, flat or nested as they are, as a mask for each."""
        if mask is None or not self._choices:
            return NOTHING
        if isinstance(mask, Mapping):
            try:
                parts = {name: _at(mask, path) for name, path in self._mask_paths.items()}
            except (LookupError, TypeError):
                cause = f"is {reprlib.repr(mask)}, but the actions are {', '.join(self._choices)}"
                raise SimulatorError(cause, field=MASK) from None
            return {name: _flat(part) for name, part in parts.items() if part is not None}
        flat = _flat(mask)
        if len(flat) != self._mask_size:
            raise SimulatorError(
                f"has {len(flat)} entries for {self._mask_size} actions", field=MASK
            )
        if len(self._choices) == 1:
            return dict.fromkeys(self._choices, flat)
        ends = np.cumsum([field.alternatives for field in self._choices.values()])
        return dict(zip(self._choices, np.split(flat, ends[:-1]), strict=True))

    def parts(self, observation: Any) -> dict[str, Any]:
        """An observation by field name, not copied."""
        record = {}
        for name, (path, _) in self._observed.items():
            try:
                record[name] = _at(observation, path)
            except (LookupError, TypeError):
                cause = f"is missing from the observation {reprlib.repr(observation)}"
                raise SimulatorError(cause, field=name) from None
        return record


def _at(nest: Any, path: _Path) -> Any:
    for key in path:
        nest = nest[key]
    return nest


def _overlap(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return np.may_share_memory(one, other)
    return one is other and isinstance(one, Sized)


def _flat(mask: Any) -> Any:
    is_nested = isinstance(mask, tuple | list) and any(isinstance(each, Sized) for each in mask)
    return np.hstack(list(map(_flat, mask))) if is_nested else np.array(mask).ravel()


def _name(path: _Path, whole: str) -> str:
    return ".".join(map(str, path)) or whole


def _named(leaves: Iterable[tuple[_Path, Any]], whole: str) -> dict[str, tuple[_Path, Any]]:
    named = {}
    for path, space in leaves:
        if (name := _name(path, whole)) in named:
            raise InputError(f"two parts of the {whole} space would both be called {name!r}")
        named[name] = path, space
    return named


def space_children(space: Any) -> Mapping[Any, Any] | None:
    kind = space_kind(space)
    if kind == "Tuple":
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if kind == "Dict" else None


def _leaves(space: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    children = space_children(space)
    if children is None:
        yield path, space
    else:
        for key, child in children.items():
            yield from _leaves(child, (*path, key))


def _field(name: str, space: Any) -> Column:
    match space_kind(space):
        case "Box":
            number = Real if np.issubdtype(_dtype(space), np.floating) else Integer
            return number(space.low, space.high, shape=getattr(space, "shape", ()))
        case "Discrete" | "MultiDiscrete" as kind:
            count = space.n if kind == "Discrete" else space.nvec
            return Choice(
                count, first=getattr(space, "start", 0), names=getattr(space, "names", ())
            )
        case "MultiBinary":
            return Choice(2, shape=space.shape)
    raise InputError(
        f"the space of {name!r} is {reprlib.repr(space)}, which has no fixed numeric shape;"
        " use Box, Discrete, MultiDiscrete or MultiBinary, in any nest of Dict and Tuple"
    )


def _dtype(space: Any) -> Any:
    return getattr(space, "dtype", np.float64 if space_kind(space) == "Box" else np.int64)


def _writer(space: Any, path: _Path) -> Callable[[Record], Any]:
    children = space_children(space)
    if children is not None:
        writers = {key: _writer(child, (*path, key)) for key, child in children.items()}
        if space_kind(space) == "Tuple":
            return lambda action: tuple(write(action) for write in writers.values())
        return lambda action: {key: write(action) for key, write in writers.items()}
    name, dtype = _name(path, "action"), _dtype(space)
    if space_kind(space) == "Discrete":
        return itemgetter(name)
    return lambda action: np.asarray(action[name], dtype)


def _column_writer(space: Any, path: _Path) -> Callable[[Values], Iterable[Any]]:
    children = space_children(space)
    if children is not None:
        writers = [_column_writer(child, (*path, key)) for key, child in children.items()]

        def tuples(actions: Values) -> Iterable[tuple[Any, ...]]:
            return zip(*(write(actions) for write in writers), strict=True)

        if space_kind(space) == "Tuple":
            return tuples
        return lambda actions: (dict(zip(children, row, strict=True)) for row in tuples(actions))
    name, dtype = _name(path, "action"), _dtype(space)
    if space_kind(space) == "Discrete":
        return lambda actions: actions[name].tolist()
    if getattr(space, "shape", ()):
        return lambda actions: actions[name].astype(dtype)
    return lambda actions: map(np.asarray, actions[name].astype(dtype))
