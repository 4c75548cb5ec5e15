"""A saved fault: the source, seed, start and actions that led to it, as JSON."""

import ast
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from simhitch.contract import Actions, InputError, Values
from simhitch.execution.runtime import Runtime
from simhitch.execution.workers.calls import Call
from simhitch.files.atomic import PathLike, check_version, replacing
from simhitch.files.typed_json import to_typed_json
from simhitch.loading.user_code import check_count
from simhitch.sources.source import Source

FORMAT = "simhitch fault"
VERSION = 2


@dataclass(frozen=True)
class Episode:
    world: int
    seed: int
    step: int
    """The step that failed, counted from 1; 0 is the reset."""
    start: dict[str, Any]
    actions: list[dict[str, Any]] | None
    """For each step, by role: the agents and their values. None if they were too many to keep."""

    @classmethod
    def of(cls, world: int, seed: int, step: int, calls: Sequence[Call]) -> Self:
        """From the calls to one world."""
        if calls[0].actions:
            return cls(world, seed, step, {}, None)
        start = {name: value for name, (value,) in _lists(calls[0].start).items()}
        actions = [
            {
                role: {"agents": each.agent.tolist(), "values": _lists(each.values)}
                for role, each in call.actions.items()
            }
            for call in calls
            if call.actions
        ]
        return cls(world, seed, step, start, actions)

    def calls(self) -> Iterator[Call]:
        """The same calls, to a simulator of one world."""
        start = {name: np.array([value]) for name, value in self.start.items()}
        yield Call.of({}, np.array([0]), np.array([self.seed]), start)
        for step in self.actions or ():
            yield Call.of({role: _actions(**given) for role, given in step.items()})


@dataclass(frozen=True)
class Fault:
    simulator: str
    cause: str
    traceback: str
    folder: str
    """The working folder, which paths in the source are relative to."""
    episodes: list[Episode]
    """One, unless the simulator failed on a batch without naming a world."""

    def __str__(self) -> str:
        if len(self.episodes) != 1:
            return f"{self.simulator}: {self.cause}; {len(self.episodes) or 'no'} episodes are lost"
        (lost,) = self.episodes
        place = f"world {lost.world}, step {lost.step}, seed {lost.seed}"
        return f"{self.simulator}: {self.cause}; one episode is lost ({place})"

    def save(self, source: Source, runtime: Runtime) -> Path:
        """Under the first free number, so that a resumed run keeps the earlier faults."""
        folder = Path(runtime.faults or "")
        folder.mkdir(parents=True, exist_ok=True)
        taken = set(os.listdir(folder))
        name = next(name for number in count(1) if (name := f"{number:04}.json") not in taken)
        content = {"format": FORMAT, "format_version": VERSION, **vars(self)}
        content |= {"source": source.to_json(), "runtime": runtime.to_json()}
        with replacing(folder / name) as partial:
            partial.write_text(json.dumps(content, default=vars) + "\n", encoding="utf-8")
        return folder / name

    @classmethod
    def load(cls, path: PathLike) -> tuple[Self, dict[str, Any], Runtime]:
        """The fault, its source as JSON, and its runtime."""
        if Path(path).is_dir():
            saved = ", ".join(map(str, sorted(Path(path).glob("**/[0-9]*.json"))[:3]))
            raise InputError(f"{path} is a folder; name one fault ({saved or 'it holds none'})")
        try:
            content = json.loads(Path(path).read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not a saved fault: it is not JSON ({error})") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"{path} is not a saved fault; a run saves those in its faults folder")
        check_version(path, check_count("format_version", content.get("format_version")), VERSION)
        try:
            if content["format_version"] == 1:
                content |= _upgraded(content)
            given = {field.name: content[field.name] for field in dataclasses.fields(cls)}
            episodes = [Episode(**each) for each in given["episodes"]]
            for episode in episodes:
                list(episode.calls())
            source = {key: content["source"][key] for key in ("name", "options", "unstored")}
            Source(None).restored(source | {"unstored": []})
            given["episodes"] = episodes
            return cls(**given), source, Runtime(**content["runtime"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from None


def _lists(values: Values) -> dict[str, Any]:
    return {name: column.tolist() for name, column in values.items()}


def _actions(agents: list[int], values: dict[str, Any]) -> Actions:
    columns = {name: np.array(column) for name, column in values.items()}
    return Actions(np.zeros(len(agents), np.int64), np.array(agents), columns)


def _upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has a name, a timeout, and each option as Python's text for it."""
    options, unstored = {}, []
    for name, text in Source.of(None, None, content["options"]).options.items():
        try:
            options[name] = to_typed_json(ast.literal_eval(text))
        except (SyntaxError, TypeError, ValueError):
            unstored.append(name)
    source = {"name": content["source"], "options": options, "unstored": unstored}
    return {"source": source, "runtime": {"timeout": content["timeout"]}}
