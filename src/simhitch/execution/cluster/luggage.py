"""The user's files: which of them travel, and how they keep their names on another machine."""

import dataclasses
import hashlib
import inspect
import io
import os
import pickle
import sys
import sysconfig
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import simhitch
from simhitch.contract import InputError
from simhitch.contract.errors import say_mended
from simhitch.loading.user_code import split_name
from simhitch.processes.children import Pickler, dumps
from simhitch.tasks import read_task

MOST_NAMED_BYTES = 1_000_000_000
MOST_NEIGHBOUR_BYTES = 100_000_000
MOST_NEIGHBOURS = 5000
_INSTALLED = {"site-packages", "dist-packages"}
_NEVER_NEEDED = {"__pycache__", "node_modules", *_INSTALLED}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class Luggage:
    """A worker lays the files out under one folder as they lie under the root here, so that every
    relative name holds. An absolute name is changed as it is unpickled.
    """

    archive: bytes
    digest: str
    working_folder: str
    import_folders: tuple[str, ...]
    absolute_names: frozenset[str]

    def dumps(self, value: object) -> bytes:
        names = self.absolute_names

        class Relocating(Pickler):
            def persistent_id(self, each: object) -> tuple[str, bool] | None:
                if isinstance(each, str | PurePath) and str(each) in names:
                    return _rootless(Path(each)), isinstance(each, str)
                return None

        dumps(value)  # which explains what cannot be sent
        Relocating(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def unpack(self, within: Path) -> Path:
        """Moves this process into a copy of the user's folder. Returns the copy of the root."""
        root = within / f"simhitch-{self.digest}"
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=within) as scratch:
                whole = Path(scratch, "root")
                (whole / self.working_folder).mkdir(parents=True)
                with tarfile.open(fileobj=io.BytesIO(self.archive)) as archive:
                    archive.extractall(whole, filter="data")
                with suppress(OSError):  # another worker of this node was quicker
                    whole.rename(root)
        os.chdir(root / self.working_folder)
        folders = [str(root / each) for each in self.import_folders]
        sys.path[:0] = [each for each in folders if each not in sys.path]
        return root


def loads(pickled: bytes, root: Path) -> Any:
    """Reads what `Luggage.dumps` wrote, on a machine where the luggage lies under `root`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, relocated: tuple[str, bool]) -> str | Path:
            name, is_text = relocated
            return str(root / name) if is_text else root / name

    return Unpickler(io.BytesIO(pickled)).load()


def pack(things: Iterable[Any]) -> Luggage:
    """The files of these sources, controllers and options."""
    found = _Found()
    for thing in things:
        found.add(thing)
    files = sorted({*_whole(found.named), *_neighbours(found.folders)})
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for file in files:
            archive.add(file, _rootless(file))
    packed = buffer.getvalue()
    holding = {folder for file in files for folder in file.parents}
    searched = (Path(each).resolve() for each in sys.path)
    return Luggage(
        packed,
        hashlib.sha256(packed + bytes(Path.cwd())).hexdigest()[:16],
        _rootless(Path.cwd()),
        tuple(_rootless(each) for each in searched if each in holding and _is_users(each)),
        frozenset(found.absolute_names),
    )


@dataclass
class _Found:
    named: set[Path] = dataclasses.field(default_factory=set)
    """Files and folders that must travel."""
    folders: set[Path] = dataclasses.field(default_factory=set)
    """Folders of the user's code, from which it may import or read."""
    absolute_names: set[str] = dataclasses.field(default_factory=set)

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
            self._add_module(getattr(thing if is_code else type(thing), "__module__", ""))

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
            elif path.suffix.lower() == ".toml":
                with suppress(InputError):  # an option may name any TOML file
                    task = read_task(path)
                    for each in task.files:
                        self._add_path(each)
                    self._add_module(split_name(task.source or "")[0])

    def _add_module(self, name: str) -> None:
        module = sys.modules.get(name.partition(".")[0]) or sys.modules.get(name)
        if name == "__main__" and not hasattr(module, "__file__"):
            self.folders.add(Path.cwd())  # a notebook
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
        for path in (Path(each).resolve() for each in places if each):
            if _is_users(path):
                self.named.add(path)
                self.folders.add(path.parent)


def _is_users(path: Path) -> bool:
    """Whether code is the user's own, rather than something that workers have installed."""
    ours, standard = Path(simhitch.__file__).parent, Path(sysconfig.get_path("stdlib"))
    installed = any(path.is_relative_to(each.resolve()) for each in (ours, standard))
    return not installed and _INSTALLED.isdisjoint(path.parts)


def _whole(named: Iterable[Path]) -> Iterator[Path]:
    total = 0
    for path in sorted(named):
        for file in _files(path) if path.is_dir() else [path]:
            if (total := total + file.stat().st_size) > MOST_NAMED_BYTES:
                raise InputError(
                    f"with {path}, the files for the cluster exceed {MOST_NAMED_BYTES:,} bytes;"
                    " put large files on every node, and let the simulator open them there"
                )
            yield file


def _neighbours(folders: Iterable[Path]) -> Iterator[Path]:
    """As many as fit, the nearest first: a folder of code may also hold years of results."""
    for folder in sorted(folders):
        room, left = MOST_NEIGHBOUR_BYTES, []
        for count, file in enumerate(_files(folder)):
            if count == MOST_NEIGHBOURS:
                left.append(file)
                break
            if (size := file.stat().st_size) > room:
                left.append(file)
            else:
                room -= size
                yield file
        if left:
            say_mended(
                f"{folder} holds too much to send to the cluster, so some files stay here, such as"
                f" {left[0].relative_to(folder)}; one that an option names always travels"
            )


def _files(folder: Path) -> Iterator[Path]:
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


def _rootless(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()
