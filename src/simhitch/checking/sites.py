"""Finds the line of the user's own code that a finding is about."""

import dis
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

_LIBRARIES = re.compile(
    r"(numpy|scipy|torch|simhitch|gym(nasium)?\.(?!envs)|pettingzoo\.utils|ray\.rllib\.env)\b"
)
_OURS = str(Path(__file__).parents[1])
_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), _OURS, "<frozen")


class Site(NamedTuple):
    file: str
    line: int


def innermost(stack: Sequence[Site]) -> Site | None:
    """The last frame in the user's own files, or else the last that is not simhitch's."""
    own = [site for site in stack if not site.file.startswith(_INSTALLED)]
    foreign = own or [site for site in stack if not site.file.startswith(_OURS)]
    return foreign[-1] if foreign else None


def innermost_of_dump(dump: str) -> Site | None:
    """The same, from what `faulthandler` wrote."""
    current = dump.rpartition("Current thread")[2].partition("\n\n")[0]
    frames = re.findall(r'File "(.+)", line (\d+)', current)
    return innermost([Site(file, int(line)) for file, line in frames if file != "<string>"][::-1])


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


def definition(instance: Any, name: str) -> Site | None:
    """Where a method is defined, or else where an attribute is first assigned."""
    functions = list(methods(instance))
    for method, function in functions:
        if method == name:
            return Site(function.__code__.co_filename, function.__code__.co_firstlineno)
    for _, function in functions:
        for site in _instructions(function, "STORE_ATTR", (name, f"{name}s")):
            return site
    return None


def attribute(instance: Any, path: str) -> Site | None:
    """Where the attribute is assigned that a path such as `self.queue[0]` begins with."""
    named = re.match(r"self\.(\w+)", path)
    return definition(instance, named[1]) if named else None


def returning(instance: Any, *names: str) -> Site | None:
    """A method's `return` statement if it has just one, or else its definition."""
    for method, function in methods(instance):
        if method in names:
            sites = set(_instructions(function, "RETURN_VALUE"))
            return sites.pop() if len(sites) == 1 else definition(instance, method)
    return None


def class_definition(instance: Any) -> Site | None:
    with suppress(OSError, TypeError):
        return Site(inspect.getfile(type(instance)), inspect.getsourcelines(type(instance))[1])
    return definition(instance, "__init__")


def drawing(instance: Any, generator: str) -> Site | None:
    """The first line that draws from "numpy.random" or "random"."""
    kind = {"numpy.random": "LOAD_ATTR", "random": "LOAD_GLOBAL"}.get(generator, "")
    sites = (
        site for _, each in methods(instance) for site in _instructions(each, kind, ["random"])
    )
    return next(sites, None)


def _instructions(function: FunctionType, kind: str, names: Sequence[str] = ()) -> Iterator[Site]:
    for each in dis.get_instructions(function):
        line = each.positions and each.positions.lineno
        if each.opname == kind and line and (not names or each.argval in names):
            yield Site(function.__code__.co_filename, line)
