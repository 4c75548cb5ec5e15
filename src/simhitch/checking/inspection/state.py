"""Looks inside an environment: at what one instance holds, and at what all instances share."""

import inspect
import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from logging import Logger
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from simhitch.checking.inspection.locations import methods, own_classes
from simhitch.checking.inspection.values import SCALARS, step_to

DEEPEST = 5

_MOST_PLACES = 3000
_MOST_ENTRIES = 100
_LONGEST_VECTOR = 16
_CODE = (type, ModuleType, FunctionType)
_OPAQUE = (*SCALARS, *_CODE, MethodType, Logger)


class Attribute(NamedTuple):
    path: str
    value: Any
    holder: Any = None
    key: Any = None

    @property
    def is_settable(self) -> bool:
        if isinstance(self.holder, np.ndarray):
            return bool(self.holder.flags.writeable)
        return isinstance(self.holder, dict | list)

    def add(self, amount: Any) -> None:
        self.holder[self.key] += amount


def layers(env: Any) -> list[Any]:
    """An environment's wrappers, outermost first, and last the environment itself."""
    found = [env]
    while hasattr(inner := getattr(found[-1], "__dict__", {}).get("env"), "step"):
        if any(inner is each for each in found):
            break
        found.append(inner)
    return found


def wrappers(env: Any) -> dict[str, Any]:
    """By the name with which the paths into them begin."""
    inner = getattr(env, "unwrapped", env)
    return {type(each).__name__: each for each in takewhile(lambda e: e is not inner, layers(env))}


def held(env: Any, deepest: int = DEEPEST) -> Iterator[Attribute]:
    """What an environment holds, as `self`, and what its wrappers hold; nearest first."""
    roots = {"self": getattr(env, "unwrapped", env), **wrappers(env)}
    return _walk([Attribute(*each) for each in roots.items()], (), deepest)


def shared(instance: Any) -> Iterator[Attribute]:
    """What its classes, their default arguments and closures, and their modules hold."""
    roots = [
        Attribute(f"{cls.__name__}.{name}", value)
        for cls in own_classes(instance)
        for name, value in vars(cls).items()
        if not name.startswith(("__", "_abc_"))
    ]
    for _, function in methods(instance):
        for name, parameter in inspect.signature(function).parameters.items():
            roots.append(Attribute(f"{function.__qualname__}({name}=...)", parameter.default))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        roots += [Attribute(name, cell.cell_contents) for name, cell in cells if _is_set(cell)]
    for namespace in namespaces(instance):
        roots += [Attribute(name, value) for name, value in namespace.items() if name[:2] != "__"]
    return _walk(roots, (type(instance),))


def namespaces(instance: Any) -> list[dict[str, Any]]:
    """The globals of its methods, and of the neighbouring modules that those import from."""
    found = {id(each.__globals__): each.__globals__ for _, each in methods(instance)}
    for namespace in list(found.values()):
        folder = os.path.dirname(namespace.get("__file__", ""))
        for value in list(namespace.values()):
            module = inspect.getmodule(value) if isinstance(value, _CODE) else None
            if folder and os.path.dirname(getattr(module, "__file__", None) or "") == folder:
                found[id(vars(module))] = vars(module)
    return list(found.values())


def quantities(env: Any) -> dict[str, Attribute]:
    """The numbers that an instance holds and that can be changed."""
    return {
        place.path: place
        for place in held(env)
        if isinstance(place.value, int | float | np.number)
        and not isinstance(place.value, bool)
        and place.is_settable
    }


def variables(env: Any) -> dict[str, Attribute]:
    """The scalars that it holds and that can be set, with small tuples and tables as wholes, and
    long series too unless they are noise.
    """

    def is_variable(value: Any) -> bool:
        if _is_smooth_series(value):
            return True
        if isinstance(value, np.ndarray):
            return value.ndim != 1 and value.size <= _LONGEST_VECTOR and value.dtype != object
        parts = value if isinstance(value, tuple) and len(value) <= _LONGEST_VECTOR else [value]
        return all(isinstance(each, int | float | str | np.generic) for each in parts)

    return {each.path: each for each in held(env) if each.is_settable and is_variable(each.value)}


def fingerprints(places: Iterable[Attribute]) -> dict[str, Any]:
    """For each place, something that changes when its content does."""
    prints: dict[str, Any] = {}
    for path, value, *_ in places:
        if isinstance(value, np.ndarray):
            prints[path] = hash(value.flat[:100_000].tobytes())
        elif isinstance(value, dict | list | set | deque):
            prints[path] = len(value)
        elif isinstance(value, SCALARS):
            prints[path] = repr(value)
    return prints


def changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The paths that differ, leaving out those that lie inside another."""
    paths: list[str] = []
    for path in before | after:
        inside = any(path.startswith((f"{each}.", f"{each}[")) for each in paths)
        if not inside and before.get(path) != after.get(path):
            paths.append(path)
    return paths


def _is_smooth_series(value: Any) -> bool:
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fi"):
        return False
    return len(value) > _LONGEST_VECTOR and bool(np.diff(value).var() < value.var() / 2)


def _is_set(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _walk(
    roots: list[Attribute], closed: tuple[type, ...], deepest: int = DEEPEST
) -> Iterator[Attribute]:
    queue, visited = deque((root, 0) for root in roots), set()
    for _ in range(_MOST_PLACES):
        if not queue:
            return
        place, depth = queue.popleft()
        if isinstance(place.value, _OPAQUE):
            yield place
        elif id(place.value) not in visited:
            visited.add(id(place.value))
            yield place
            if depth < deepest and not isinstance(place.value, closed):
                queue.extend((child, depth + 1) for child in _children(place.path, place.value))


def _children(path: str, value: Any) -> Iterable[Attribute]:
    if isinstance(value, np.ndarray):
        value = value if value.ndim == 1 and len(value) <= _LONGEST_VECTOR else ()
    if isinstance(value, dict):
        entries = islice(value.items(), _MOST_ENTRIES)
        return [Attribute(f"{path}[{key!r}]", each, value, key) for key, each in entries]
    if isinstance(value, list | tuple | deque | np.ndarray):
        entries = islice(enumerate(value), _MOST_ENTRIES)
        return [Attribute(f"{path}[{key}]", each, value, key) for key, each in entries]
    holder = getattr(value, "__dict__", None)
    if not isinstance(holder, dict):
        return ()
    names = holder.keys() & {"_np_random", "spaces"} if isinstance(value, Space) else list(holder)
    return [Attribute(path + step_to(name), holder[name], holder, name) for name in names]
