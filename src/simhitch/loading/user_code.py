"""Finds the user's code by name, and calls it with options."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy

from simhitch.contract import InputError, SimhitchError, unknown
from simhitch.loading.extras import silence_old_gym
from simhitch.notes import notes_unfiltered

_NUMPY = (f"{Path(numpy.__file__).parent}{os.sep}", "numpy/")


def split_name(name: str) -> tuple[str, str]:
    """The file or module, and the attribute (empty if there is none), of `place:attribute`."""
    if name.endswith(".py"):
        return name, ""
    place, _, attribute = name.rpartition(":")  # the last colon, since a drive letter has one too
    return place, attribute


def load_object(name: str, folder: Path = Path()) -> Any:
    """The object that `file.py:name` or `package.module:name` names. A file lies in `folder`."""
    place, attribute = split_name(name)
    if not place:
        raise InputError(f"{name!r} is neither file.py:name nor package.module:name")
    found: Any = load_module(place, folder)
    if not attribute:
        hint = ", ".join(own_names(found)) or "it defines none"
        raise InputError(f"name a class or function, as in {place}:NAME ({hint})")
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise unknown(f"name in {place}:", part, own_names(found))
        found = getattr(found, part)
    return found


def load_module(place: str, folder: Path = Path()) -> ModuleType:
    silence_old_gym()
    try:
        with notes_unfiltered():
            if place.endswith(".py"):
                return _load_file((folder / place).expanduser())
            _search_in(folder.resolve())
            return importlib.import_module(place)
    except SimhitchError:
        raise
    except Exception as error:
        raise InputError(f"cannot import {place}: {describe(error)}") from error


def own_names(module: object) -> list[str]:
    """The public classes and functions that a module defines itself."""
    return [
        name
        for name, value in inspect.getmembers(module, callable)
        if not name.startswith("_")
        and getattr(value, "__module__", None) == getattr(module, "__name__", None)
    ]


def describe(error: BaseException) -> str:
    """An exception on one line, with the place that raised it, or that called NumPy."""
    frames = traceback.extract_tb(error.__traceback__)
    while frames and frames[-1].filename.startswith(_NUMPY):
        frames.pop()
    last = frames[-1] if frames and not frames[-1].filename.startswith("<frozen") else None
    place = f" ({Path(last.filename).name}, line {last.lineno})" if last else ""
    return f"{type(error).__name__}: {error}{place}"


def option_names(function: Callable[..., Any]) -> list[str]:
    """The keyword arguments that a function or class names."""
    named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    parameters = inspect.signature(function).parameters
    return [name for name, parameter in parameters.items() if parameter.kind in named]


def takes_option(maker: Any, name: str) -> bool:
    """Whether a class or function has this option: as a parameter, as an attribute that is one of
    a Model's options, or as a key that it reads from `**kwargs` or from a config."""
    if isinstance(maker, partial):
        return name in maker.keywords or takes_option(maker.func, name)
    for code in inspect.getmro(maker)[:-1] if inspect.isclass(maker) else [maker]:
        function = vars(code).get("__init__") if inspect.isclass(code) else code
        if not inspect.isroutine(function):
            continue
        if name in (names := option_names(function)):
            return True
        if not inspect.getfullargspec(function).varkw and not {"config", "env_config"} & {*names}:
            return False
        if function.__module__.startswith("simhitch.") and hasattr(maker, name):
            value = getattr(maker, name)
            return not callable(value) and not type(value).__module__.startswith("simhitch.")
        with suppress(OSError, TypeError):
            if re.search(rf"[\"']{name}[\"']", inspect.getsource(function)):
                return True
    return False


def check_options(
    function: Callable[..., Any], options: Mapping[str, Any], others: Collection[str] = ()
) -> None:
    """Refuses an option that `function` does not take. `others` may be offered as near matches."""
    if not options:
        return
    parameters = inspect.signature(function).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        known = option_names(function)
        for name in options:
            if name not in known:
                raise unknown("option", name, [*known, *others])


def check_count(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    """An option that must be a whole number in a range."""
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if not is_number or not least <= value <= most or value != int(value):
        limits = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def check_seconds(name: str, value: Any) -> float:
    """An option that must be a positive length of time."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1e9:
        raise InputError(f"{name} must be a positive number of seconds, not {value!r}")
    return float(value)


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob("*.py")))
    path = path.resolve()
    # Named after its path, so that two files called env.py stay apart and shadow no package.
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        _search_in(path.parent)
        module_spec = importlib.util.spec_from_file_location(name, path)
        assert module_spec is not None and module_spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(module_spec)
        try:
            module_spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_in(folder: Path) -> None:
    """Lets the user's code import its neighbours, as it can when it is run as a script."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
