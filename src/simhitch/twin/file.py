"""The twin's file: safetensors, with the description as JSON in its metadata."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from simhitch.contract import InputError, Spec
from simhitch.files.atomic import PathLike, check_version, replacing
from simhitch.modelling.formula import Formula
from simhitch.twin.columns import Columns
from simhitch.twin.coverage import Coverage
from simhitch.twin.ensemble import Ensemble
from simhitch.twin.twin import Outcome, Replay, Twin

FORMAT_VERSION = 1
_KEY = "simhitch.twin"
_PARTS = {
    "columns": Columns,
    "dynamics": Ensemble,
    "outcomes": Ensemble,
    "outcome": Outcome,
    "coverage": Coverage,
    "replay": Replay,
}


def is_twin(name: str) -> bool:
    """By its first bytes, since it may have any name."""
    if not os.path.isfile(name):
        return False
    with open(name, "rb") as file:
        return file.read(64)[8:].startswith(f'{{"__metadata__":{{"{_KEY}"'.encode())


def twin_of(source: Any) -> Twin | None:
    """If the source is one, or names one."""
    if isinstance(source, str) and is_twin(source):
        return load_twin(source)
    return source if isinstance(source, Twin) else None


def save_twin(twin: Twin, path: PathLike) -> None:
    path = Path(path)
    tensors = {
        f"{part}/{name}": np.array(getattr(getattr(twin, part), name), order="C")
        for part, kind in _PARTS.items()
        for name in kind.__annotations__
    }
    formulas = {
        key: {
            "given": each.given,
            "folder": Path(os.path.relpath(each.folder, path.resolve().parent)).as_posix(),
            "vectorized": each.vectorized,
        }
        for key, each in twin.formulas.items()
    }
    description = {
        "format_version": FORMAT_VERSION,
        "spec": twin.spec.to_json(),
        "trained_in": twin.trained_in,
        "formulas": formulas,
        "tracking": twin.tracking,
        "about": dict(twin.about),
    }
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {_KEY: json.dumps(description)}))


def load_twin(path: PathLike) -> Twin:
    """A reward function that it names is not loaded until it is called."""
    path = Path(path)
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            check_version(path, description["format_version"], FORMAT_VERSION)
            parts: dict[str, Any] = {
                part: kind(*(file.get_tensor(f"{part}/{name}") for name in kind.__annotations__))
                for part, kind in _PARTS.items()
            }
        beside = path.resolve().parent
        formulas = {
            key: Formula(key, each["given"], beside / each["folder"], each["vectorized"])
            for key, each in description["formulas"].items()
        }
        return Twin(
            Spec.from_json(description["spec"]),
            **parts,
            trained_in=description["trained_in"],
            formulas=formulas,
            tracking=description["tracking"],
            about=description["about"],
        )
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a simhitch twin, or is damaged ({error})") from None
