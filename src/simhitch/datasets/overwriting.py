"""Replaces an earlier dataset, but only once the new one is whole."""

import dataclasses
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from simhitch.contract import InputError
from simhitch.datasets.folder import FAULTS, Folder, part_files, read_description

_REPLACEMENT = ".replacement.partial"


def replacement(path: Path) -> Path:
    """Where the new dataset grows. `--resume` finds it there after a kill."""
    return path / _REPLACEMENT


@contextmanager
def overwriting(folder: Folder, resume: bool = False) -> Iterator[Folder]:
    """Yields the folder to write. An error in the block leaves the earlier dataset as it was."""
    earlier = _own_files(folder)
    staged = dataclasses.replace(folder, path=replacement(folder.path))
    if not resume:
        shutil.rmtree(staged.path, ignore_errors=True)
        if not earlier:
            yield folder
            return
    try:
        yield staged
    except Exception:
        if not resume:
            shutil.rmtree(staged.path, ignore_errors=True)
        raise
    for file in earlier:
        file.unlink()
        with suppress(OSError):  # which holds the lock, or the user's own files
            file.parent.rmdir()
    for file in part_files(staged.path):
        target = folder.path / file.relative_to(staged.path)
        target.parent.mkdir(exist_ok=True)
        file.replace(target)
    shutil.rmtree(staged.path)


def _own_files(folder: Folder) -> list[Path]:
    """The earlier dataset's parts and faults. What others wrote is never replaced."""
    path = folder.path
    places = {folder.file(role, 0).parent for role in folder.spec.roles}
    own = []
    for file in {*part_files(path), *(each for at in places - {path} for each in part_files(at))}:
        is_in_the_way = file.parent in (path, *places)
        try:
            roles = read_description(file)[0]["spec"]["roles"]
        except InputError as error:
            if is_in_the_way:
                raise InputError(f"{error}. It is not overwritten; move or delete it") from None
            continue
        if file.parent == path or len(roles) > 1:
            own.append(file)
        elif is_in_the_way:
            raise InputError(f"{file.parent} is another dataset; move it, or choose another folder")
    return own + [each for each in (path / FAULTS).glob("*.json") if each.stem.isdecimal()]
