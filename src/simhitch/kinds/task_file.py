"""A task file (.toml)."""

from functools import partial
from pathlib import Path
from typing import Any

from simhitch.loading.user_code import split_name
from simhitch.sources import registry
from simhitch.tasks import open_task, read_task

OPAQUE = True


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, str) and source.lower().endswith(".toml")


def load(name: str, options: Any) -> Any:
    return partial(open_task, Path(name))


def wraps(name: str) -> str | None:
    return read_task(name).source


def has_option(name: str, option: str) -> bool:
    task = read_task(name)
    return option in task.options or bool(task.source and registry.has_option(task.source, option))


def refers_to(name: str) -> list[Path | str]:
    """Files, and the names of modules."""
    task = read_task(name)
    return [*task.files, split_name(task.source or "")[0]]
