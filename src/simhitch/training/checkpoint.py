"""The checkpoint file: safetensors, with the run's description as JSON in its metadata."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from simhitch.contract import InputError, Role
from simhitch.diagnosis import LearningCurve
from simhitch.files.atomic import check_version, replacing
from simhitch.training.learner import Iteration, State
from simhitch.training.settings import Settings, checked_settings

FORMAT_VERSION = 2
FILE_NAME = "checkpoint.safetensors"
_KEY = "simhitch.checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on."""

    library: str
    settings: Settings
    roles: Mapping[str, Role]
    source: Mapping[str, Any]
    """As `Source.to_json` gives it, and `runtime` likewise."""
    runtime: Mapping[str, Any]
    seed: int
    steps: int = 0
    progress: float = 0.0
    episodes: int = 0
    lost: int = 0
    curve: tuple[tuple[int, float], ...] = ()
    """The step count, and the mean return, of each round in which episodes ended."""
    evaluations: tuple[tuple[int, float], ...] = ()
    """The same, of each evaluation."""
    state: State | None = field(default=None, repr=False)

    @property
    def learning_curve(self) -> LearningCurve:
        return LearningCurve(self.steps, self.episodes, self.curve, self.evaluations)

    def after(self, iteration: Iteration, **changes: Any) -> "Checkpoint":
        steps = self.steps + iteration.steps
        point = [(steps, float(np.mean(iteration.returns)))] if iteration.returns else []
        return dataclasses.replace(
            self,
            steps=steps,
            episodes=self.episodes + len(iteration.returns),
            lost=self.lost + iteration.lost,
            curve=(*self.curve, *point),
            **changes,
        )


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    description: dict[str, Any] = vars(checkpoint) | {
        "format_version": FORMAT_VERSION,
        "settings": dataclasses.asdict(checkpoint.settings),
        "roles": {name: role.to_json() for name, role in checkpoint.roles.items()},
    }
    tensors = {name: np.array(each, order="C") for name, each in description.pop("state").items()}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {_KEY: json.dumps(description)}))


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        check_version(path, version := description.pop("format_version"), FORMAT_VERSION)
        if version == 1:
            description |= {"source": {"options": description.pop("options")}, "runtime": {}}
        description["settings"] = Settings(**checked_settings(description["settings"]))
        description["roles"] = {k: Role.from_json(v) for k, v in description["roles"].items()}
        for name in ("curve", "evaluations"):
            description[name] = tuple(map(tuple, description.get(name, ())))
        return Checkpoint(**description, state=state)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a simhitch checkpoint, or is damaged ({error})") from None
