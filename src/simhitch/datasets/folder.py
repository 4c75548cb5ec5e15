"""A dataset on disk: numbered parts, each a Parquet file for each role that describes itself."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Array, Choice, Column, InputError, Real, Spec, Values
from simhitch.files.atomic import PathLike, check_version, replacing, writing
from simhitch.files.strict_json import plain

FORMAT_VERSION = 1
FAULTS = "_faults"  # pandas and Arrow pass over a name that begins so
_DESCRIPTION, _EPISODES = "simhitch.dataset", "simhitch.episodes"
LABELS = dict.fromkeys(("episode", "agent", "step", "seed"), np.int64) | {"time": np.float64}
ENDINGS = {"terminated": bool, "truncated": bool}
_PART = re.compile(r"part-\d{5,}\.parquet")


@dataclass(frozen=True)
class Part:
    """Some whole episodes."""

    steps: Mapping[str, Values]
    """By role, a row for each decision, sorted by episode, agent and step."""
    episodes: Values
    """A row for each episode, even a lost one."""


def is_dataset(path: PathLike) -> bool:
    return bool(part_files(Path(path)))


def part_files(folder: Path) -> list[Path]:
    """Those in the folder itself, or else those in its roles' folders."""
    own, below = (
        sorted(each for each in folder.glob(pattern) if _PART.fullmatch(each.name))
        for pattern in ("part-*", "[!.]*/part-*")
    )
    return own or below


def role_names(spec: Spec) -> dict[str, str]:
    """For each role, a name that is safe in any file system."""
    return {
        role: role if re.fullmatch(r"[a-z][a-z0-9_]{0,60}", role) else f"role-{index}"
        for index, role in enumerate(spec.roles)
    }


def step_fields(spec: Spec, role: str) -> dict[str, Column]:
    """The columns that hold a role's fields and masks."""
    fields = spec.roles[role]
    masks = {
        name: Real(shape=(field.alternatives,))
        for name, field in fields.action.items()
        if isinstance(field, Choice)
    }
    groups: dict[str, Mapping[str, Column]] = {
        "start": spec.start,
        "observation": fields.columns,
        "action": fields.action,
        "allowed": masks,
        "next_observation": fields.columns,
    }
    return {f"{group}.{name}": f for group, each in groups.items() for name, f in each.items()}


def arranged(rows: Values, fields: Mapping[str, Column]) -> Values:
    """The columns in the format's order, and of its types."""
    types: dict[str, Any] = {name: field.dtype for name, field in fields.items()}
    types |= {name: bool for name in fields if name.startswith("allowed.")}
    outcome = {name: types.pop(name) for name in fields if name.startswith("next_observation.")}
    types = LABELS | types | {"reward": np.float64} | outcome | ENDINGS
    return {
        name: rows[name].astype(kind, copy=False) for name, kind in types.items() if name in rows
    }


def group(columns: Values, prefix: str) -> dict[str, Array]:
    """The columns `prefix.NAME`, by NAME."""
    pairs = ((name.partition("."), values) for name, values in columns.items())
    return {name: values for (head, _, name), values in pairs if head == prefix and name}


@dataclass(frozen=True)
class Folder:
    path: Path
    spec: Spec
    about: Mapping[str, Any]
    """How the episodes came about. It holds at least "episodes" and "episodes_per_part"."""

    @classmethod
    def open(cls, path: Path) -> "Folder":
        if not (files := part_files(path)):
            raise InputError(f"{path} is not a dataset: it holds no part-00000.parquet or the like")
        description, _ = read_description(files[0])
        folder = cls(path, Spec.from_json(description["spec"]), description["about"])
        if files[0] != folder.file(description["role"], _number(files[0])):
            is_above = files[0].parent != path
            right = files[0].parent if is_above else path.resolve().parent
            raise InputError(f"{path} is not the folder of one whole dataset; try {right}")
        return folder

    def file(self, role: str, number: int) -> Path:
        place = self.path if len(self.spec.roles) == 1 else self.path / role_names(self.spec)[role]
        return place / f"part-{number:05}.parquet"

    def whole_parts(self) -> list[int]:
        """The numbers of the parts that every role has."""
        numbers = sorted({_number(file) for file in part_files(self.path)})
        return [n for n in numbers if all(self.file(role, n).exists() for role in self.spec.roles)]

    def write(self, number: int, part: Part) -> None:
        from simhitch.datasets import parquet

        description = {"format_version": FORMAT_VERSION, "spec": self.spec.to_json()}
        episodes = json.dumps(plain(part.episodes), separators=(",", ":"))
        for name, role in self.spec.roles.items():
            described = json.dumps(plain(description | {"role": name, "about": self.about}))
            metadata = {_DESCRIPTION: described, _EPISODES: episodes}
            file = self.file(name, number)
            with writing(file):
                file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as partial:
                parquet.write(partial, role, part.steps[name], metadata)

    def steps(self, role: str, number: int) -> dict[str, Array]:
        from simhitch.datasets import parquet

        fields = step_fields(self.spec, role)
        return parquet.read(self.file(role, number), self.spec.roles[role], fields)

    def episodes(self, number: int) -> dict[str, Array]:
        file = self.file(next(iter(self.spec.roles)), number)
        description, episodes = read_description(file)
        if description["about"] != self.about:
            raise InputError(f"{file} belongs to another dataset than the files before it")
        return {
            name: np.array(values, float if name.startswith(("return", "metric.")) else None)
            for name, values in episodes.items()
        }


def _number(file: Path) -> int:
    return int(file.stem.removeprefix("part-"))


def read_description(file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a part says of its dataset, and of its episodes."""
    from simhitch.datasets import parquet

    metadata = parquet.read_metadata(file)
    if _DESCRIPTION not in metadata:
        raise InputError(f"{file} was not written by simhitch; `simhitch export` imports a log")
    description = json.loads(metadata[_DESCRIPTION])
    check_version(file, description["format_version"], FORMAT_VERSION)
    return description, json.loads(metadata[_EPISODES])
