"""Finds the line of the user's own code that a finding is about."""

import dis
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

_LIBRARIES = re.compile(
    r"(numpy|scipy|pandas|torch|simhitch|gym(nasium)?\.(?!envs)|pettingzoo\.utils|ray\.rllib\.env)\b"
)
_OURS = str(Path(__file__).parents[1])
_STANDARD = (sysconfig.get_path("stdlib"), "<")
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]")


class Location(NamedTuple):
    file: str
    line: int


def innermost(stack: Sequence[Location], packages: tuple[str, ...] = ()) -> Location | None:
    """The last frame in the user's own files or the environment's `packages`; or else the last in
    no common library; or else the last that is not simhitch's.
    """
    foreign = [location for location in stack if not location.file.startswith(_OURS)]
    own = [s for s in foreign if s.file.startswith(packages) or not _is_installed(s.file)]
    uncommon = [location for location in foreign if _is_uncommon(location.file)]
    return next((each[-1] for each in (own, uncommon, foreign) if each), None)


def packages_of(instance: Any) -> tuple[str, ...]:
    """Where the packages or modules lie that define an object's own classes."""
    places = []
    for cls in own_classes(instance):
        top = sys.modules.get(cls.__module__.partition(".")[0])
        places += [os.path.join(each, "") for each in getattr(top, "__path__", ())]
        places += filter(None, [getattr(top, "__file__", None)])
    return tuple(places)


def _is_installed(file: str) -> bool:
    return file.startswith(_STANDARD) or bool(_INSTALLED.search(file))


def _is_uncommon(file: str) -> bool:
    path = _INSTALLED.split(file)[1:]
    return bool(path) and not _LIBRARIES.match(path[-1].replace(os.sep, "."))


def innermost_of_dump(dump: str) -> Location | None:
    """The same, from what `faulthandler` wrote."""
    current = dump.rpartition("Current thread")[2].partition("\n\n")[0]
    frames = re.findall(r'File "(.+)", line (\d+)', current)
    return innermost(
        [Location(file, int(line)) for file, line in frames if file != "<string>"][::-1]
    )


def own_classes(instance: Any) -> list[type]:
    """An object's class and those of its bases that belong to no framework."""
    return [
        cls
        for cls in type(instance).__mro__
        if cls.__module__ not in sys.stdlib_module_names and not _LIBRARIES.match(cls.__module__)
    ]


def methods(instance: Any) -> Iterator[tuple[str, FunctionType]]:
    for cls in own_classes(instance):
        for name, value in vars(cls).items():
            function = value.fget if isinstance(value, property) else value
            if isinstance(function, FunctionType):
                yield name, inspect.unwrap(function)


def definition(instance: Any, name: str) -> Location | None:
    """Where a method is defined, or else where an attribute is first assigned."""
    functions = list(methods(instance))
    for method, function in functions:
        if method == name:
            return Location(function.__code__.co_filename, function.__code__.co_firstlineno)
    for _, function in functions:
        for location in _instructions(function, "STORE_ATTR", (name, f"{name}s")):
            return location
    return None


def attribute(instance: Any, path: str) -> Location | None:
    """Where the attribute is assigned that a path such as `self.queue[0]` begins with."""
    named = re.match(r"self\.(\w+)", path)
    return definition(instance, named[1]) if named else None


def returning(instance: Any, *names: str) -> Location | None:
    """A method's `return` statement if it has just one, or else its definition."""
    for method, function in methods(instance):
        if method in names:
            locations = set(_instructions(function, "RETURN_VALUE"))
            return locations.pop() if len(locations) == 1 else definition(instance, method)
    return None


def class_definition(instance: Any) -> Location | None:
    return class_location(type(instance)) or definition(instance, "__init__")


def class_location(cls: type, suggested: Location | None = None) -> Location | None:
    """A line of a class: the suggested one if it lies there, or else the first."""
    with suppress(OSError, TypeError):
        file, (lines, first) = inspect.getfile(cls), inspect.getsourcelines(cls)
        if suggested and suggested.file == file and 0 <= suggested.line - first < len(lines):
            return suggested
        return Location(file, first)
    return None


def drawing(instance: Any, generator: str) -> Location | None:
    """The first line that draws from "numpy.random" or "random"."""
    kind = {"numpy.random": "LOAD_ATTR", "random": "LOAD_GLOBAL"}.get(generator, "")
    locations = (
        location
        for _, each in methods(instance)
        for location in _instructions(each, kind, ["random"])
    )
    return next(locations, None)


def _instructions(
    function: FunctionType, kind: str, names: Sequence[str] = ()
) -> Iterator[Location]:
    for each in dis.get_instructions(function):
        line = each.positions and each.positions.lineno
        if each.opname == kind and line and (not names or each.argval in names):
            yield Location(function.__code__.co_filename, line)
