"""The kinds of source: the modules of `simhitch.kinds`, and those that other packages add.

A kind is a module. Its docstring's first line says what it takes, and it has two functions:

- `recognises(source, options)`, where the source is a name or an object that is already built;
- `load(source, options)`, which gives a class or function whose keywords are the options.

What else it may have is listed in `docs/contract.md`.
"""

import functools
import importlib
import importlib.metadata
import os
import pkgutil
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from simhitch.contract import InputError, SimhitchError, unknown
from simhitch.contract.errors import say_mended
from simhitch.loading.user_code import describe, takes_option

GROUP = "simhitch.sources"
_DATASET = ("part-*.parquet", "*/part-*.parquet")
_OURS = "simhitch.kinds"


@functools.cache
def kinds() -> list[ModuleType]:
    """In the order in which they are asked. Among equals, another package's come first."""
    found = []
    for entry in importlib.metadata.entry_points(group=GROUP):
        try:
            kind = entry.load()
            _ = kind.recognises, kind.load
            found.append(kind)
        except Exception as error:
            say_mended(f"the kind of source {entry.value} is left out: {describe(error)}")
    ours = pkgutil.iter_modules(importlib.import_module(_OURS).__path__, f"{_OURS}.")
    found += (importlib.import_module(each.name) for each in ours)
    return sorted(found, key=lambda kind: getattr(kind, "ORDER", 0))


def find_kind(source: Any, options: Mapping[str, Any] | None = None) -> ModuleType | None:
    return next((kind for kind in kinds() if kind.recognises(source, options or {})), None)


def load(source: Any, options: Mapping[str, Any]) -> Any:
    """What the source's kind makes of it."""
    if kind := find_kind(source, options):
        return kind.load(source, options)
    raise InputError(_unrecognised(source))


def locate(source: Any, options: Mapping[str, Any]) -> Any:
    """The class, function or object that a source is, or names."""
    return load(source, options) if isinstance(source, str) else source


def feature(source: Any, name: str) -> Any:
    """One of a kind's optional members, for a source that is a name. It runs no code of theirs."""
    return getattr(find_kind(source), name, None) if isinstance(source, str) else None


def has_option(source: Any, option: str) -> bool:
    with suppress(SimhitchError):  # which opening the source raises again, in its own place
        if ask := feature(source, "has_option"):
            return bool(ask(source, option))
        return takes_option(locate(source, {}), option)
    return False


def descends_from(instance: Any, *classes: str) -> bool:
    """`isinstance` for classes written `package.Name`, so that no package need be imported."""
    bases = type(instance).__mro__
    return any(f"{each.__module__.partition('.')[0]}.{each.__name__}" in classes for each in bases)


def _unrecognised(source: Any) -> str:
    """A near match or a dataset explains itself. Any other source is told what was tried."""
    if not isinstance(source, str):
        fault = f"{reprlib.repr(source)} is not a simulator: it has no reset() and step()"
    elif os.path.isdir(source) and any(any(Path(source).glob(each)) for each in _DATASET):
        return f"{source} is a dataset, which cannot be stepped; name a simulator"
    elif os.path.isdir(source):
        fault = f"{source} is a folder that holds no simulator"
    else:
        names = [name for kind in kinds() for name in getattr(kind, "NAMES", ())]
        fault, hint = str(unknown("source", source, names)).rsplit("; ", 1)
        if hint.startswith("did you mean"):
            return f"{fault}; {hint}"
    lines = ((kind.__doc__ or kind.__name__).strip().splitlines()[0] for kind in kinds())
    return f"{fault}. Tried: {' '.join(lines)}"
