"""A file for HDF5 to write, since that library crashes the process once a write has failed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class GuardedFile(io.FileIO):
    """Hides a failed write from the library, until `check` raises it."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = self._failure or error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return size or 0

    def check(self) -> None:
        if self._failure:
            raise self._failure


@contextmanager
def guarded(path: Path) -> Iterator[GuardedFile]:
    with GuardedFile(path, "w+") as file:
        try:
            yield file
        finally:
            file.check()
