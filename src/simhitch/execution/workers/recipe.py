"""All that it takes to open a source in another process."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from simhitch.contract import Simulator
from simhitch.execution.resolve import open_source
from simhitch.randomness.global_generators import numbered_from
from simhitch.stepping.boundary import Checked


@dataclass(frozen=True)
class Recipe:
    source: Any
    options: Mapping[str, Any]
    timeout: float | None
    folder: str
    """The working folder, which paths in the source and options are relative to."""
    registered: tuple[EnvSpec, ...] = ()
    """Gymnasium ids that a fresh interpreter may not know."""

    @classmethod
    def of(cls, source: Any, options: Mapping[str, Any], timeout: float | None) -> Self:
        return cls(source, dict(options), timeout, os.getcwd(), tuple(_registered_here(source)))

    def open(self, worlds: range) -> Simulator:
        """These worlds of the whole simulator, numbered from 0."""
        for entry in self.registered:
            gymnasium.registry.setdefault(entry.id, entry)
        with numbered_from(worlds.start):
            return Checked(open_source(self.source, len(worlds), self.options))


def _registered_here(source: Any) -> Iterator[EnvSpec]:
    """The source's own id; or, for a factory, the ids of the caller's script or notebook."""
    for name, entry in gymnasium.registry.items():
        maker: Any = entry.entry_point
        if isinstance(maker, str) and maker.startswith("__main__:"):
            maker = load_env_creator(maker)
        in_main = getattr(maker, "__module__", None) == "__main__"
        if name == source if isinstance(source, str) else in_main:
            yield dataclasses.replace(entry, entry_point=maker)
