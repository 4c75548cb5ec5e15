"""Runs a model's `start()` with some of its attributes fixed."""

import copy
import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from simhitch.contract import SimulatorError
from simhitch.modelling.layout import Layout
from simhitch.stepping.worlds import Record

NO_EFFECT = (
    "the start {!r} changes only the first reading, because advance() overwrites it unread;"
    " declare what it is computed from with state(), and fix that"
)


def start(model: Any, layout: Layout, fixed: Record, rng: Any) -> set[str]:
    """A fixed attribute keeps its value all through, so that what is derived from it follows.

    Gives the fixed states from which nothing was derived.
    """
    if not fixed:
        model.start(rng)
        return set()
    subclass, read = _holding(layout, frozenset(fixed))
    read.clear()
    vars(model).update(fixed)
    with _as_instance_of(model, subclass):
        model.start(rng)
    return (fixed.keys() & layout.states.keys()) - read


@contextmanager
def noting_overwrites(model: Any, names: Collection[str]) -> Iterator[set[str]]:
    """Collects those of the attributes that are set before they are read."""
    read: set[str] = set()
    overwritten: set[str] = set()

    def noted(name: str) -> property:
        def get(self: Any) -> Any:
            read.add(name)
            return vars(self)[name]

        def put(self: Any, value: Any) -> None:
            overwritten.update({name} - read)
            vars(self)[name] = value

        return property(get, put)

    with _as_instance_of(model, _subclass(type(model), {name: noted(name) for name in names})):
        yield overwritten


@functools.lru_cache(maxsize=16)
def _holding(layout: Layout, names: frozenset[str]) -> tuple[type, set[str]]:
    """A subclass in which these attributes cannot change; and those of them that it has read."""
    read: set[str] = set()

    def held(name: str) -> property:
        def get(self: Any) -> Any:
            read.add(name)
            return copy.copy(vars(self)[name])

        def put(self: Any, value: Any) -> None:
            if name not in layout.states:
                cause = "is drawn for you; to set it in start(), declare it with a plain state()"
                raise SimulatorError(cause, field=name)

        return property(get, put)

    return _subclass(layout.owner, {name: held(name) for name in names}), read


def _subclass(owner: Any, members: dict[str, Any]) -> type:
    subclass: type = type(owner)(owner.__name__, (owner,), {"__slots__": (), **members})
    return subclass


@contextmanager
def _as_instance_of(model: Any, subclass: type) -> Iterator[None]:
    """Only for a while, because properties would slow every step."""
    own, model.__class__ = type(model), subclass
    try:
        yield
    finally:
        model.__class__ = own
