"""Memory that a child shares with its parent.

It has no name in any folder, so the system frees it when both have gone, however they go.
"""

import mmap
import os
import sys
import tempfile
from typing import IO


def nameless_file() -> IO[bytes]:
    if sys.platform == "linux":
        return open(os.memfd_create("simhitch"), "rb+", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def mapped(descriptor: int, size: int) -> mmap.mmap:
    if os.fstat(descriptor).st_size < size:
        os.ftruncate(descriptor, size)
    return mmap.mmap(descriptor, 0)
