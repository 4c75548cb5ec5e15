"""Drafts a task file from what a source says of itself."""

import json
import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Choice, Field, InputError, Integer, Set
from simhitch.encoding.codec import WIDEST
from simhitch.files.atomic import PathLike, check_unused_file, replacing
from simhitch.loading.user_code import split_name
from simhitch.sims import BUILT_INS
from simhitch.sources.opening import open_source
from simhitch.sources.outside import Outline, Variable
from simhitch.sources.registry import feature
from simhitch.sources.source import Source
from simhitch.tasks.file import TODO, VERSION, todos

_MOST_STARTS = 200


def draft_task(
    source: str, out: PathLike, options: Mapping[str, Any], overwrite: bool = False
) -> list[str]:
    """Writes the draft, and returns the keys that are marked for the user to fill in."""
    path = Path(out)
    if path.suffix.lower() != ".toml":
        raise InputError(f"a task file's name ends in .toml, and {path} does not")
    check_unused_file(path, overwrite, "task.toml")
    own_outline = feature(source, "outline")
    outline = (own_outline or _described)(source, options)
    given = {name: _relative(value, path.parent) for name, value in options.items()}
    lines = _lines(_relative(source, path.parent), outline, given, needs_reward=bool(own_outline))
    text = "\n".join(lines) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return list(todos(tomllib.loads(text)))


def _described(source: str, options: Mapping[str, Any]) -> Outline:
    with open_source(Source(source, options), 1) as simulator:
        spec = simulator.spec
    roles = spec.roles.values()
    tables: list[Mapping[str, Any]] = [
        {name: field for role in roles for name, field in role.observation.items()},
        {name: field for role in roles for name, field in role.action.items()},
        spec.start,
        spec.metrics,
    ]
    observation, action, start, metrics = (
        {name: Variable(field) for name, field in table.items()} for table in tables
    )
    return Outline(spec.name, observation, action, start, metrics, ends=True)


def _lines(
    source: str, outline: Outline, options: Mapping[str, Any], needs_reward: bool
) -> Iterator[str]:
    yield _comment(f"A task for {outline.name}. Paths are relative to this file.")
    if outline.trouble:
        yield _comment(outline.trouble)
    yield f"version = {VERSION}"
    yield f"source = {_toml(source)}"
    yield ""
    yield '# One field, such as "profit" or "-cost"; or a function whose arguments name fields.'
    example = '"reward.py:reward"'
    yield f'reward = "{TODO}"  # as in {example}' if needs_reward else f"# reward = {example}"
    yield '# terminated = "reward.py:has_failed"'
    limit = "# horizon = 200" if outline.ends or "horizon" in options else f'horizon = "{TODO}"'
    yield f"{limit}  # the most steps in an episode"
    yield '# sample_time = "5 s"  # the time between decisions'
    if metrics := [name for name, each in outline.metrics.items() if each.usual]:
        yield f"# metrics = {_toml(metrics)}"

    yield "\n[options]"
    for name, own in outline.options.items():
        if name not in options:
            yield f'{name} = "{TODO}"' if own is None else f"# {name} = {_toml(own)}"
    yield from (f"{_key(n)} = {_toml(value)}" for n, value in options.items() if value is not None)

    yield "\n[observation]  # what the controller sees, in order. Bounds help it to learn."
    yield '# To rename one, or an entry: level = { of = "name[0]", unit = "cm", setpoint = 12 }'
    yield from _table(outline.observation, is_action=False, marks=needs_reward)
    yield "\n[action]  # what the controller sets. To hold one still, write: name = value"
    yield from _table(outline.action, is_action=True, marks=needs_reward)
    yield "\n[start]  # set at each reset: name = value, or { low = 0, high = 1 } to draw one"
    starts = [(name, each) for name, each in outline.start.items() if each.usual]
    for name, each in starts[:_MOST_STARTS]:
        default = TODO if each.default is None else each.default
        yield f"# {_key(name)} = {_toml(default)}{_remark(each.note)}"
    if len(starts) > _MOST_STARTS:
        yield f"# and {len(starts) - _MOST_STARTS:,} more"
    yield '\n[limits]  # as in: overflow = { of = "level", high = 16, chance = 0.01 }'


def _table(variables: Mapping[str, Variable], is_action: bool, marks: bool) -> Iterator[str]:
    """What cannot be used as it is appears as a comment, unless it is an action of numbers."""
    for name, each in variables.items():
        if not each.usual:
            continue
        entry: dict[str, Any] = {"choices": [TODO]} if each.field is None else _entry(each.field)
        if each.axes:
            entry = {"shape": [TODO] * max(each.axes, 1)} | entry
        if is_action and marks and each.field and not isinstance(each.field, Choice):
            entry |= {key: TODO for key in ("low", "high") if key not in entry}
        is_ready = each.field is not None and (is_action or not each.axes)
        yield f"{'' if is_ready else '# '}{_key(name)} = {_toml(entry)}{_remark(each.note)}"


def _entry(field: Field) -> dict[str, Any]:
    if isinstance(field, Set):
        return {}
    entry: dict[str, Any] = {"shape": field.shape} if field.shape else {}
    if isinstance(field, Choice):
        if isinstance(field.count, int) and isinstance(field.first, int):
            entry["choices"] = field.names or field.count
        return entry | ({"first": field.first} if field.first and "choices" in entry else {})
    for key, bound in (("low", field.low), ("high", field.high)):
        if (np.abs(bound) < WIDEST).any() and np.size(bound) <= 100:
            entry[key] = bound
    entry |= {"integer": True} if isinstance(field, Integer) else {}
    return entry | ({"unit": field.unit} if field.unit else {})


def _relative(name: Any, folder: Path) -> Any:
    """A path, or `file.py:name`, as seen from the task file. Anything else stays as it is."""
    if not isinstance(name, str) or name in BUILT_INS:
        return name
    place, attribute = split_name(name)
    if not place.endswith(".py"):
        place, attribute = name, ""
    if not os.path.exists(place):
        return name
    try:
        path = Path(os.path.relpath(os.path.abspath(place), folder.resolve()))
    except ValueError:  # on another drive
        path = Path(place).resolve()
    return path.as_posix() + (f":{attribute}" if attribute else "")


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(str(key))} = {_toml(each)}" for key, each in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _comment(text: str) -> str:
    """A model's own text stays on its line, so that it can add nothing to the task."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def _remark(note: str) -> str:
    return f"  {_comment(note)}" if note else ""
