"""Writing and reading files so that nothing is lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from simhitch.contract import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It becomes `path` in one step, and only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_unused(folder: PathLike, remedy: str = "--overwrite") -> None:
    """Refuses an output folder that already holds something."""
    path = Path(folder)
    if path.is_file():
        raise InputError(f"{path} is a file; the output must be a folder")
    if path.is_dir() and any(path.iterdir()):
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
