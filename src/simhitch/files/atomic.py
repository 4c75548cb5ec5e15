"""Writing and reading files so that nothing is lost."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from simhitch.contract import InputError, SimhitchError

PathLike: TypeAlias = str | os.PathLike[str]

_LOCK = ".simhitch.lock"


class WriteError(SimhitchError, OSError):
    """A file could not be written, as when the disk is full."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes a full or failing disk name `path`, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        if type(error) is not OSError:  # such as PermissionError, which callers catch by type
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WriteError(error.errno, cause, str(path)) from error


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """Yields a hidden name beside `path` for a file or a folder, and removes that afterwards."""
    import psutil  # here, so that a policy loads with NumPy and safetensors alone

    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    for each in path.parent.glob(".*.partial"):
        found = re.fullmatch(rf"\.{re.escape(path.name)}\.(\d{{1,9}})\.partial", each.name)
        if found and (each == partial or not psutil.pid_exists(int(found[1]))):
            _remove(each)  # its writer was killed
    try:
        yield partial
    finally:
        _remove(partial)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It becomes `path` in one step, and only once it is whole."""
    with writing(path), partial_path(path) as partial:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)


@contextmanager
def sole_writer(folder: PathLike) -> Iterator[None]:
    """Makes the folder, and refuses any other writer until the block ends or the process dies.

    A folder that was made here, and is still empty at the end, is removed again.
    """
    from filelock import FileLock, Timeout  # which takes a tenth of a second

    path = Path(folder)
    _refuse_file(path)
    with ExitStack() as stack:
        with writing(path):
            for each in reversed((path, *path.parents)):
                if not each.exists():
                    each.mkdir(exist_ok=True)
                    stack.callback(_remove_if_empty, each)
            try:
                stack.enter_context(FileLock(path / _LOCK, timeout=0))
            except Timeout:
                raise InputError(
                    f"another run is writing to {path}; wait for it, or choose another folder"
                ) from None
        stack.callback(_remove, path / _LOCK)  # while it is held, so that nobody else has it
        yield


def contents(folder: Path) -> list[Path]:
    """What a folder holds, apart from our lock and from files that were never finished."""
    found = folder.iterdir() if folder.is_dir() else ()
    return [each for each in found if each.name != _LOCK and not each.match(".*.partial")]


def check_unused(folder: PathLike, remedy: str = "--overwrite") -> None:
    """Refuses an output folder that already holds something."""
    path = Path(folder)
    _refuse_file(path)
    if contents(path):
        raise InputError(f"{path} is not empty; choose another folder, or use {remedy}")


def check_unused_file(path: Path, overwrite: bool, example: str) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / example}")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or use --overwrite")


def check_version(file: object, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{file} has format version {found}, and this simhitch reads up to {newest};"
            " upgrade simhitch"
        )


def _refuse_file(path: Path) -> None:
    if path.is_file():
        raise InputError(f"{path} is a file; the output must be a folder")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
