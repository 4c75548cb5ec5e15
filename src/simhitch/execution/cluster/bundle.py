"""The user's files: which of them travel, and how they keep their names on another machine."""

import hashlib
import io
import os
import pickle
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from simhitch.contract import InputError
from simhitch.contract.errors import say_mended
from simhitch.processes.children import Pickler, dumps
from simhitch.sources.references import References, files_in, is_users

MOST_NAMED_BYTES = 1_000_000_000
MOST_NEIGHBOUR_BYTES = 100_000_000
MOST_NEIGHBOURS = 5000


@dataclass(frozen=True)
class Bundle:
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

        return dumps(value, Relocating)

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
    """Reads what `Bundle.dumps` wrote, on a machine where the bundle lies under `root`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, relocated: tuple[str, bool]) -> str | Path:
            name, is_text = relocated
            return str(root / name) if is_text else root / name

    return Unpickler(io.BytesIO(pickled)).load()


def pack(things: Iterable[Any]) -> Bundle:
    """The files of these sources, controllers and options."""
    found = References()
    found.add(list(things))
    files = sorted({*_whole(found.named), *_neighbours(found.folders)})
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for file in files:
            archive.add(file, _rootless(file))
    packed = buffer.getvalue()
    holding = {folder for file in files for folder in file.parents}
    searched = (Path(each).resolve() for each in sys.path)
    return Bundle(
        packed,
        hashlib.sha256(packed + bytes(Path.cwd())).hexdigest()[:16],
        _rootless(Path.cwd()),
        tuple(_rootless(each) for each in searched if each in holding and is_users(each)),
        frozenset(found.absolute_names),
    )


def _whole(named: Iterable[Path]) -> Iterator[Path]:
    total = 0
    for path in sorted(named):
        for file in files_in(path) if path.is_dir() else [path]:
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
        for count, file in enumerate(files_in(folder)):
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


def _rootless(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()
