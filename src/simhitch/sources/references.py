"""The user's files behind sources, controllers and options, and whether they have been edited."""

import dataclasses
import hashlib
import inspect
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from itertools import islice
from pathlib import Path
from typing import Any

from simhitch.contract import InputError
from simhitch.loading.user_code import split_name
from simhitch.sources.registry import feature

_INSTALLED = {"site-packages", "dist-packages"}
_NEVER_NEEDED = {"__pycache__", "node_modules", *_INSTALLED}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_CODE = (".py", ".jar")
_MOST_SEARCHED = 5000


def fingerprint(*things: Any) -> dict[str, str]:
    """A digest by file name, which holds wherever the files are moved. Of a folder, its code.

    Of the running script only the classes and functions count, since the job's own call is in it.
    """
    found = References()
    found.add(things)
    script = getattr(sys.modules["__main__"], "__file__", None)
    files = [each for each in found.named if each.is_file()]
    for folder in filter(Path.is_dir, found.named):
        files += (f for f in islice(files_in(folder), _MOST_SEARCHED) if f.suffix in _CODE)
    digests: dict[str, list[str]] = {}
    for file in set(files) - {script and Path(script).resolve()}:
        with suppress(OSError), file.open("rb") as opened:
            digests.setdefault(file.name, []).append(
                hashlib.file_digest(opened, "sha256").hexdigest()
            )
    for code in found.in_script:
        with suppress(OSError, TypeError):
            digests.setdefault(code.__name__, []).append(inspect.getsource(code))
    return {
        name: hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()[:16]
        for name, parts in sorted(digests.items())
    }


def edited(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The files that differ between two fingerprints."""
    return [name for name, digest in before.items() if now.get(name, digest) != digest]


@dataclass
class References:
    named: set[Path] = dataclasses.field(default_factory=set)
    """Files and folders that are named."""
    folders: set[Path] = dataclasses.field(default_factory=set)
    """Folders of the user's code, from which it may import or read."""
    absolute_names: set[str] = dataclasses.field(default_factory=set)
    in_script: set[Any] = dataclasses.field(default_factory=set)
    """Classes and functions of the running script."""

    def add(self, thing: Any) -> None:
        if isinstance(thing, str | os.PathLike):
            self._add_name(thing)
        elif isinstance(thing, Mapping | list | tuple):
            for each in thing.values() if isinstance(thing, Mapping) else thing:
                self.add(each)
        elif isinstance(thing, partial):
            self.add([thing.func, thing.args, thing.keywords])
        else:
            thing = getattr(thing, "unwrapped", thing)
            is_code = inspect.isclass(thing) or inspect.isroutine(thing)
            code = thing if is_code else type(thing)
            self._add_module(module := getattr(code, "__module__", None) or "")
            if module == "__main__":
                self.in_script.add(code)

    def _add_name(self, given: str | os.PathLike[str]) -> None:
        name = os.fspath(given)
        place = name if os.path.exists(name) else split_name(name)[0]
        if not place or not os.path.exists(place):
            self._add_module(place)
        elif Path(place).name:  # a separator or a dot is an option's text, not a folder
            self._add_path(Path(place))
            if os.path.isabs(name):
                self.absolute_names.add(name)

    def _add_path(self, path: Path) -> None:
        path = Path(os.path.abspath(path))
        if path not in self.named:
            self.named.add(path)
            if path.suffix == ".py":
                self.folders.add(path.parent)
            elif refers_to := feature(str(path), "refers_to"):
                with suppress(InputError):  # an option may name any file with such a suffix
                    for each in refers_to(str(path)):
                        (self._add_path if isinstance(each, Path) else self._add_module)(each)

    def _add_module(self, name: str) -> None:
        module = sys.modules.get(name.partition(".")[0]) or sys.modules.get(name)
        if name == "__main__" and not hasattr(module, "__file__"):
            self.folders.add(Path.cwd())  # a notebook
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        if module is None and (package := name.partition(".")[0]).isidentifier():
            spec = PathFinder.find_spec(package, [*sys.path, os.getcwd()])  # only workers import it
            places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
        for path in (Path(each).resolve() for each in places if each):
            if is_users(path):
                self.named.add(path)
                self.folders.add(path.parent)


def is_users(path: Path) -> bool:
    """Whether code is the user's own, rather than something that workers have installed."""
    ours, standard = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    installed = any(path.is_relative_to(each.resolve()) for each in (ours, standard))
    return not installed and _INSTALLED.isdisjoint(path.parts)


def files_in(folder: Path) -> Iterator[Path]:
    """Level by level and small ones first, without hidden files, caches or environments."""
    waiting = deque([folder])
    while waiting:
        with suppress(PermissionError):
            entries = sorted(e for e in waiting.popleft().iterdir() if not e.name.startswith("."))
            files = [each for each in entries if each.is_file() and os.access(each, os.R_OK)]
            yield from sorted(files, key=os.path.getsize)
            waiting += filter(_may_be_needed, entries)


def _may_be_needed(folder: Path) -> bool:
    if not folder.is_dir() or folder.name in _NEVER_NEEDED:
        return False
    if folder.is_symlink() and folder.resolve() in (each.resolve() for each in folder.parents):
        return False  # a loop
    return not any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
