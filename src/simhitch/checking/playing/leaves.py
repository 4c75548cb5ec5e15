"""Sorts an episode's observations by the part of the space that each piece belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simhitch.checking.inspection.values import brief, is_number, step_to
from simhitch.contract import Array
from simhitch.sources.spaces import space_kind

ARRAY_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
Seen = list[tuple[int, Any]]
"""Values, each with its step."""


class Mismatch(NamedTuple):
    """A piece whose container is not the declared one."""

    agent: Any
    where: str
    step: int
    seen: str
    declared: str
    readable: bool = False
    """Whether all that is declared can be read from it nonetheless."""


@dataclass
class Leaf:
    agent: Any
    where: str
    space: Any
    seen: Seen

    @cached_property
    def kind(self) -> str:
        return space_kind(self.space)

    @property
    def shape(self) -> tuple[int, ...]:
        """As declared."""
        return tuple(getattr(self.space, "shape", None) or ())

    @cached_property
    def by_shape(self) -> dict[tuple[int, ...], tuple[list[int], Array]]:
        """The steps and the stacked values, for each shape that was seen."""
        groups: dict[tuple[int, ...], Seen] = {}
        for each in self.seen if self.kind in ARRAY_KINDS else ():
            groups.setdefault(np.shape(each[1]), []).append(each)
        return {
            shape: ([step for step, _ in group], np.array([value for _, value in group]))
            for shape, group in groups.items()
        }

    def element(self, index: tuple[int, ...]) -> str:
        return f"{self.where}{list(map(int, index)) or ''}"


@dataclass
class Leaves:
    fitting: list[Leaf] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)

    def add(self, agent: Any, where: str, space: Any, seen: Seen) -> None:
        if space is None or not seen:
            return
        kind = space_kind(space)
        if kind in ("Dict", "Tuple"):
            children = dict(space.spaces if kind == "Dict" else enumerate(space.spaces))
            split: dict[Any, Seen] = {key: [] for key in children}
            for step, value in seen:
                entries = self._entries(agent, where, step, kind, children, value)
                for key in entries.keys() & split.keys():
                    split[key].append((step, entries[key]))
            for key, child in children.items():
                self.add(agent, where + step_to(key), child, split[key])
        else:
            if kind in ARRAY_KINDS:
                seen = [each for each in seen if self._is_numeric(agent, where, kind, *each)]
            self.fitting.append(Leaf(agent, where, space, seen))

    def _entries(
        self, agent: Any, where: str, step: int, kind: str, keys: Mapping[Any, Any], value: Any
    ) -> Mapping[Any, Any]:
        if kind == "Dict" and isinstance(value, Mapping):
            for key in value.keys() - keys.keys():
                place = where + step_to(key)
                self.mismatches.append(Mismatch(agent, place, step, "present", "no such key", True))
            for key in keys.keys() - value.keys():
                place = where + step_to(key)
                self.mismatches.append(Mismatch(agent, place, step, "missing", "that key"))
            return value
        is_row = isinstance(value, list | tuple) or np.ndim(value) > 0
        if kind == "Tuple" and is_row and len(value) == len(keys):
            return dict(enumerate(value))
        declared = brief(keys) if kind == "Dict" else f"a tuple of {len(keys)}"
        self.mismatches.append(Mismatch(agent, where, step, brief(value), declared))
        return {}

    def _is_numeric(self, agent: Any, where: str, kind: str, step: int, value: Any) -> bool:
        if (isinstance(value, np.ndarray) and value.dtype.kind in "fiub") or is_number(value):
            return True
        try:
            readable = np.asarray(value).dtype.kind in "fiub"
        except (RuntimeError, TypeError, ValueError):
            readable = False
        if not readable or kind == "Box":  # the discrete spaces take lists
            seen = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else brief(value)
            declared = "an integer" if kind == "Discrete" else "a NumPy array of numbers"
            self.mismatches.append(Mismatch(agent, where, step, seen, declared, readable))
        return readable
