"""An AnyLogic export or server."""

import os
from functools import partial
from pathlib import Path
from typing import Any

OPAQUE = True
ORDER = 1  # a folder may be named like any other source


def recognises(source: Any, options: Any) -> bool:
    if not isinstance(source, str):
        return False
    if source.startswith(("http://", "https://")) or source.lower().endswith((".zip", ".jar")):
        return True
    return os.path.isdir(source) and any(any(Path(source).glob(p)) for p in ("*.jar", "*/*.jar"))


def load(name: str, options: Any) -> Any:
    from simhitch.sources.anylogic import open_anylogic

    return partial(open_anylogic, name)


def outline(name: str, options: Any) -> Any:
    from simhitch.sources.anylogic import outline_anylogic

    return outline_anylogic(name, **options)
