"""What to simulate. It is made once, at the edge, and travels whole."""

import copy
import dataclasses
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gymnasium.envs.registration import EnvSpec, load_env_creator

from simhitch.contract import InputError
from simhitch.files.strict_json import name_of
from simhitch.files.typed_json import from_typed_json, to_typed_json
from simhitch.sources.old_gym import registries
from simhitch.sources.references import fingerprint
from simhitch.sources.registry import has_option

# Release 0.1 had users write these options with an underscore, and its files hold them so.
_UNDERSCORED = frozenset(
    "algo_ budget_ check_ controller_ controllers_ episodes_ faults_ library_ masks_ noise_"  # noqa: SIM905
    " normalize_ original_ out_ overwrite_ ray_ resume_ role_ seed_ settings_ source_ starts_"
    " statistics_ steps_ task_ tensorboard_ timeout_ to_ workers_".split()
)


@dataclass(frozen=True)
class Source:
    origin: Any
    """A name, a class, a function that makes an environment, or an environment."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, source: Any, options: Any = None, keywords: Mapping[str, Any] | None = None
    ) -> "Source":
        """From a public function's `source`, its `options`, and the keywords it does not know.

        A source that has an option called `options` gets that whole. `source` may be a `Source`.
        """
        given = {
            name[:-1] if name in _UNDERSCORED else name: value
            for name, value in (keywords or {}).items()
        }
        if not (is_made := isinstance(source, Source)):
            source = cls(os.fspath(source) if isinstance(source, os.PathLike) else source)
        if options is None:
            options = {}
        elif not is_made and has_option(source.origin, "options"):
            options = {"options": options}
        elif not isinstance(options, Mapping) or not all(isinstance(k, str) for k in options):
            raise InputError(f"options must map names to values, and is {options!r}")
        for name in given.keys() & options.keys():
            raise InputError(f"the option {name} is given twice: as a keyword, and in options")
        return cls(source.origin, {**source.options, **given, **options})

    @property
    def name(self) -> str:
        return name_of(self.origin)

    def with_defaults(self, options: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, options={**options, **self.options})

    def to_json(self) -> dict[str, Any]:
        """An option that JSON cannot hold is listed under "unstored", and must be given again."""
        stored, unstored = {}, []
        for name, value in self.options.items():
            try:
                stored[name] = to_typed_json(value)
            except TypeError:
                unstored.append(name)
        files = fingerprint(self.origin, self.options)
        return {"name": _name(self.origin), "options": stored, "unstored": unstored, "files": files}

    def restored(self, stored: Mapping[str, Any]) -> Self:
        """With the options that `to_json` stored, where they are not given again."""
        for name in stored.get("unstored", ()):
            if name not in self.options:
                raise InputError(
                    f"the option {name} had a value that a file cannot hold; give it again, as in"
                    f" --set {name}=VALUE or {name}=value"
                )
        options = {name: from_typed_json(value) for name, value in stored["options"].items()}
        is_release_0_1 = "unstored" not in stored
        return self.with_defaults(
            self.of(None, None, options).options if is_release_0_1 else options
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.origin, dict(self.options), list(_registered_here(self.origin)))


def split_keywords(
    source: Any, options: Any, keywords: Mapping[str, Any], **newer: Any
) -> tuple[Source, dict[str, Any]]:
    """`Source.of`, for a job with keywords that release 0.1 passed on to the source.

    A source that has such an option still gets it, and the job gets None; unless `options` sets
    it too, or the source is a `Source` already.
    """
    made = Source.of(source, options, keywords)
    taken = {
        name: value
        for name, value in newer.items()
        if value is not None and name not in made.options and not isinstance(source, Source)
        if has_option(made.origin, name)
    }
    return made.with_defaults(taken), newer | dict.fromkeys(taken)


def _name(origin: Any) -> str | None:
    """What leads to a source from the command line. Naming a script would run all of it."""
    if isinstance(origin, str):
        return origin
    if not (inspect.isclass(origin) or inspect.isfunction(origin)) or "<" in origin.__qualname__:
        return None
    module = sys.modules.get(origin.__module__)
    file = getattr(module, "__file__", None)
    if origin.__module__ == "__main__" or not file:
        return None
    is_in_package = bool(module and module.__package__)
    return f"{origin.__module__ if is_in_package else file}:{origin.__qualname__}"


def _registered_here(origin: Any) -> Iterator[EnvSpec]:
    """Ids that a fresh interpreter may not know: the source's own, or the calling script's."""
    for name, entry in (each for registry in registries() for each in registry.items()):
        maker: Any = entry.entry_point
        if isinstance(maker, str) and maker.startswith("__main__:"):
            maker = load_env_creator(maker)
        in_main = getattr(maker, "__module__", None) == "__main__"
        if name == origin if isinstance(origin, str) else in_main:
            entry = copy.copy(entry)
            entry.entry_point = maker
            yield entry


def _received(origin: Any, options: Mapping[str, Any], registered: list[EnvSpec]) -> Source:
    for entry in registered:
        registries()[not isinstance(entry, EnvSpec)].setdefault(entry.id, entry)
    return Source(origin, options)
