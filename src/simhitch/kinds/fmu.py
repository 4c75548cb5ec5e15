"""An FMU (.fmu)."""

from functools import partial
from pathlib import Path
from typing import Any

OPAQUE = True


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, str) and source.lower().endswith(".fmu")


def load(name: str, options: Any) -> Any:
    from simhitch.sources.fmu import open_fmu

    return partial(open_fmu, Path(name))


def outline(name: str, options: Any) -> Any:
    from simhitch.sources.fmu import outline_fmu

    return outline_fmu(Path(name), **options)
