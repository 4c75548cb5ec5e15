"""Reads a task file."""

import os
import re
import reprlib
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, InputError, Limit, Role, SampleTime, SimulatorError, unknown
from simhitch.files.atomic import PathLike, check_version
from simhitch.loading.user_code import check_count, load_object, split_name
from simhitch.modelling.formula import Formula, Step
from simhitch.modelling.signals import Signal
from simhitch.modelling.values import at
from simhitch.sims import BUILT_INS
from simhitch.stepping.worlds import Record
from simhitch.tasks.entries import TABLES, Line, is_names, read_lines, with_dotted_rates
from simhitch.tasks.terms import read_limits, read_sample_time, read_signal, weighted_sum

VERSION = 1
TODO = "TODO"
"""Marks what the user must fill in."""

_LARGEST_FILE = 10_000_000
_TYPES: dict[str, tuple[Any, str]] = {
    "source": (str, "text in quotes"),
    "reward": (str | list, "text in quotes, or a list of weights"),
    "terminated": (str, "text in quotes"),
    "vectorized": (bool, "true or false"),
    "options": (dict, "a table, written [options]"),
    "limits": (dict, "a table, written [limits]"),
    "training": (dict, "a table, written [training]"),
}
_KEYS = ("version", "horizon", "sample_time", "metrics", *_TYPES, *TABLES)
_BACKSLASHES = "write a path with / in place of \\"


@dataclass(frozen=True)
class Task:
    """A task file as written, with its paths made absolute. Reading one runs none of its code."""

    path: Path
    source: str | None
    options: Record
    observation: Mapping[str, Line]
    state: Mapping[str, Line]
    action: Mapping[str, Line]
    start: Mapping[str, Line]
    uncertain: Mapping[str, Line]
    limits: Mapping[str, Limit]
    sample_time: SampleTime | None
    metrics: tuple[str, ...] | None
    reward: Formula | None
    terminated: Formula | None
    horizon: int | None
    training: Record
    files: tuple[Path, ...]
    """This file, and each local file or folder that it refers to."""

    @property
    def formulas(self) -> list[Formula]:
        return [each for each in (self.reward, self.terminated) if each]

    @property
    def names_read(self) -> list[str]:
        """The names that the formulas may mean as fields."""
        return [name for each in self.formulas for name in each.names]

    @property
    def signals(self) -> dict[str, Line]:
        tables = self.observation, self.state, self.action
        return {name: line for table in tables for name, line in table.items() if line.signal}

    def column(self, name: str) -> str:
        """What a log may call a field, besides its name."""
        line = self.observation.get(name) or self.state.get(name) or self.action.get(name)
        return (line and line.of) or name

    def for_actions(self, names: Collection[str]) -> "Task":
        """The task as it reads for a source whose actions have these names."""
        return replace(self, action=with_dotted_rates(self.action, names))

    def role(self) -> Role:
        """The fields as the file alone declares them, for when no source is opened."""
        with at(self.path):
            action = with_dotted_rates(self.action, ())
            return Role(
                {name: line.refine() for name, line in self.observation.items()},
                {n: e.refine() for n, e in action.items() if e.value is None and not e.signal},
            )

    def rewards(self, step: Step) -> Array:
        """The reward of each row. A `SimulatorError` gives the row at fault as its `world`."""
        if self.reward is None:
            raise InputError(f'{self.path}: it has no reward; add reward = "reward.py:reward"')
        return self._evaluate(self.reward, step)

    def endings(self, step: Step) -> Array:
        """Whether each row ends its episode for good."""
        if self.terminated is None:
            return np.zeros(_count(step), bool)
        return self._evaluate(self.terminated, step).astype(bool)

    def _evaluate(self, formula: Formula, step: Step) -> Array:
        try:
            with at(f"{self.path}: {formula.key}"):
                return formula(step, np.arange(_count(step)))
        except SimulatorError as error:
            error.simulator = str(self.path)
            raise


def read_task(path: PathLike) -> Task:
    return _read(Path(path), ())


def _read(path: Path, within: tuple[Path, ...]) -> Task:
    if not path.is_file():
        raise unknown("task file", str(path), map(str, path.parent.glob("*.toml")))
    with at(path):
        if path.resolve() in within:
            raise InputError("it is its own source")
        data = _parse(path)
        _check(data)
        places = _Places(path.resolve())
        source = places.source(data["source"].strip()) if "source" in data else None
        if source and source.lower().endswith(".toml"):
            places.files += _read(Path(source), (*within, path.resolve())).files
        vectorized = data.get("vectorized", False)
        tables = {name: read_lines(name, data.get(name, {}), places.signal) for name in TABLES}
        _check_overlaps(tables)
        return Task(
            path,
            source,
            {name: places.option(value) for name, value in data.get("options", {}).items()},
            **tables,
            limits=read_limits(data.get("limits", {})),
            sample_time=read_sample_time(data["sample_time"]) if "sample_time" in data else None,
            metrics=tuple(data["metrics"]) if "metrics" in data else None,
            reward=places.formula("reward", data.get("reward"), vectorized),
            terminated=places.formula("terminated", data.get("terminated"), vectorized),
            horizon=check_count("horizon", data["horizon"]) if "horizon" in data else None,
            training=data.get("training", {}),
            files=tuple(dict.fromkeys(places.files)),
        )


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"a task file holds at most {_LARGEST_FILE:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"it is not UTF-8 text (at byte {error.start}); save it so") from None
    except RecursionError:
        raise InputError("its brackets are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip()[:80] if found else ""
        advice = f"; {_BACKSLASHES}" if "\\" in line else ""
        shown = f" in {line!r}" if line else ""
        raise InputError(f"it is not valid TOML: {error}{shown}{advice}") from None


def _check(data: Record) -> None:
    check_version("it", check_count("version", data.get("version", 1)), VERSION)
    for key in data:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    if unfilled := list(todos(data)):
        raise InputError(f'replace each "{TODO}" first: {", ".join(unfilled)}')
    for key, (kind, due) in _TYPES.items():
        if key in data and (not isinstance(data[key], kind) or data[key] == ""):
            raise InputError(f"{key} must be {due}, not {reprlib.repr(data[key])}")
    if not is_names(data.get("metrics", [])):
        raise InputError('metrics must be a list of names, as in ["sold"]')


def _check_overlaps(tables: Mapping[str, Mapping[str, Line]]) -> None:
    for one, other in (("observation", "state"), ("start", "uncertain")):
        for name in tables[one].keys() & tables[other].keys():
            raise InputError(f"{name!r} is in both [{one}] and [{other}]; keep one")
    for name, line in {**tables["observation"], **tables["state"]}.items():
        if line.signal and name in tables["action"]:
            raise InputError(f"{line.place} follows a signal, so it cannot be in [action] too")


def todos(value: Any, path: str = "") -> Iterator[str]:
    """The keys that still hold the mark."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from todos(each, f"{path}.{key}" if path else key)
    elif value == TODO or (isinstance(value, list) and TODO in value):
        yield path


@dataclass(frozen=True)
class _Unloaded:
    """A function of time, whose file is not run until it is called."""

    name: str

    @cached_property
    def _function(self) -> Any:
        return load_object(self.name)

    def __call__(self, time: float) -> Any:
        return self._function(time)


class _Places:
    """Finds what a task file names, beside that file."""

    def __init__(self, task: Path) -> None:
        self._folder = task.parent
        self.files = [task]

    def source(self, name: str) -> str:
        if name in BUILT_INS or "://" in name:
            return name
        if not name.isprintable():
            raise InputError(f"source is {name!r}; {_BACKSLASHES}")
        if code := self._code(name):
            return code
        path = self._path(name)
        if path.exists():
            self.files.append(path)
            return str(path)
        if path.suffix.lower() in (".toml", ".fmu", ".zip", ".jar") or name.endswith("/"):
            raise unknown("file", str(path), map(str, path.parent.glob(f"*{path.suffix}")))
        return name

    def formula(self, key: str, text: str | list[Any] | None, vectorized: bool) -> Formula | None:
        if text is None:
            return None
        if isinstance(text, list):
            return Formula(key, weighted_sum(text), vectorized=True)
        text = text.strip().replace("\\", "/")
        self._code(text)
        return Formula(key, text, self._folder, vectorized)

    def signal(self, written: Any) -> Signal:
        return read_signal(written, self._table, self._function)

    def option(self, value: Any) -> Any:
        """Text is a path if it begins with ./ or ../, or has a dot or a slash and names a file."""
        if not isinstance(value, str) or not re.search(r"[./\\]", value):
            return value
        path = self._path(value)
        if os.path.exists(path):
            self.files.append(path)
        elif not value.startswith(("./", "../")):
            return self._code(value) or value
        return str(path)

    def _table(self, name: str) -> Path:
        self.files.append(self._path(name))
        return self.files[-1]

    def _function(self, name: str) -> Callable[[float], Any]:
        return _Unloaded(self._code(name) or name)

    def _code(self, name: str) -> str | None:
        """`file.py:name` or `module:name` as an absolute name, if that is a local file."""
        place, attribute = split_name(name)
        is_file = place.endswith(".py")
        path = self._path(place if is_file else place.replace(".", "/") + ".py")
        if not is_file and not os.path.isfile(path):
            return None
        self.files.append(path)
        return f"{path}:{attribute}" if attribute else str(path)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._folder / os.path.expanduser(name.replace("\\", "/"))))


def _count(step: Step) -> int:
    return len(next(iter(step.observation.values())))
