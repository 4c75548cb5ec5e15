"""What the readers share: files of bounded size, checked numbers, and YAML with its place."""

import math
import os
import reprlib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeAlias

import yaml

from simhitch.contract import InputError, unknown
from simhitch.files.atomic import PathLike

Settings: TypeAlias = PathLike | Mapping[str, Any]
"""A YAML file, or what it would hold."""

LARGEST_YAML_MB = 1
_LARGEST_NUMBER = 1e15


def existing_file(what: str, given: Any, largest_mb: int) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be the path of a file, not {reprlib.repr(given)}")
    path = Path(given).expanduser()
    if not path.is_file():
        raise unknown(f"{what} file", str(path), path.parent.glob(f"*{path.suffix}"))
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no permission to read it")
    if path.stat().st_size > largest_mb * 10**6:
        raise InputError(f"{path}: larger than the limit of {largest_mb} MB for a {what} file")
    return path


def number(place: str, value: Any, least: float = 0, most: float = _LARGEST_NUMBER) -> float:
    """A number in a range. Text counts too: XML has nothing else, and to YAML 1e-3 is text."""
    try:
        found = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not least <= found <= most:
        raise InputError(
            f"{place} must be a number from {least:g} to {most:g}, not {reprlib.repr(value)}"
        )
    return found


def positive(place: str, value: Any) -> float:
    return number(place, value, least=1 / _LARGEST_NUMBER)


class Section:
    """A YAML mapping that names its file and keys in errors. An empty value counts as absent."""

    def __init__(self, prefix: str, entries: Any) -> None:
        if not isinstance(entries, Mapping):
            raise InputError(
                f"{prefix.rstrip(':. ')} must hold 'key: value' lines, not {reprlib.repr(entries)}"
            )
        self._prefix = prefix
        self.entries = {str(key): value for key, value in entries.items()}

    @classmethod
    def read(cls, what: str, given: Settings) -> Self:
        if isinstance(given, Mapping):
            return cls(f"{what}: ", given)
        path = existing_file(what, given, LARGEST_YAML_MB)
        try:
            entries = yaml.safe_load(path.read_bytes())
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise InputError(f"{path}{line}: not plain YAML: {error.problem}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: not YAML in UTF-8: {str(error).splitlines()[0]}") from None
        return cls(f"{path}: ", {} if entries is None else entries)

    def __contains__(self, key: str) -> bool:
        return self.entries.get(key) is not None

    def place(self, key: str) -> str:
        return self._prefix + key

    def refuse_typos(self, known: Collection[str]) -> None:
        """Keys for coord-sim's other modes pass, but not a near miss of one that is read."""
        for key in self.entries:
            if key not in known and (near := get_close_matches(key.lower(), known, 1, 0.85)):
                raise InputError(f"{self.place(key)} is not a key; did you mean {near[0]!r}?")

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self and default is None:
            raise InputError(f"{self.place(key)} is missing")
        return self.entries[key] if key in self else default

    def number(self, key: str, default: float | None = None) -> float:
        return number(self.place(key), self.get(key, default))

    def positive(self, key: str, default: float | None = None) -> float:
        return positive(self.place(key), self.get(key, default))

    def flag(self, key: str, default: bool | None = None) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise InputError(f"{self.place(key)} must be true or false, not {reprlib.repr(value)}")
        return value

    def list(self, key: str) -> tuple[Any, ...]:
        if not isinstance(value := self.get(key), list | tuple) or not value:
            raise InputError(
                f"{self.place(key)} must be a list with at least one entry,"
                f" not {reprlib.repr(value)}"
            )
        return tuple(value)

    def section(self, key: str, default: Mapping[str, Any] | None = None) -> "Section":
        return Section(f"{self.place(key)}.", self.get(key, default))
