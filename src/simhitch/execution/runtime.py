"""How to run a source. It is made once, at the edge, and travels whole."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from simhitch.files.atomic import PathLike
from simhitch.loading.user_code import check_count, check_seconds

MOST_WORLDS = 1_000_000
MOST_WORKERS = 1024


@dataclass(frozen=True)
class Runtime:
    worlds: int | None = None
    """None for as many as suit the source."""
    workers: int = 0
    timeout: float | None = None
    """Seconds for one call to one world, or to all of a worker's if they are one batch."""
    ray: str | None = None
    faults: PathLike | None = None
    """The folder in which a supervised simulator's faults are saved."""
    paired: bool = False
    """Whether workers keep the global generators `always_swapped`, as a comparison needs."""
    chosen_workers: int = 0
    """Workers that the user did not ask for. They only save time: a fault in one raises."""

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {"workers": check_count("workers", self.workers, 0, MOST_WORKERS)}
        if self.worlds is not None:
            checked["worlds"] = check_count("worlds", self.worlds, most=MOST_WORLDS)
        if self.timeout is not None:
            checked["timeout"] = check_seconds("timeout", self.timeout)
        if self.faults is not None:
            checked["faults"] = os.path.abspath(self.faults)
        vars(self).update(checked)

    @property
    def is_supervised(self) -> bool:
        return bool(self.workers or self.timeout)

    def with_worlds(self, worlds: int | None) -> Self:
        return dataclasses.replace(self, worlds=worlds)

    def to_json(self) -> dict[str, Any]:
        """Without `faults`, which lies beside the file that stores this."""
        left_out = ["faults"] + ["chosen_workers"] * (not self.chosen_workers)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], **given: Any) -> Self:
        """What `to_json` stored, where it is not given again. None is not given."""
        given = {name: value for name, value in given.items() if value is not None}
        if given.keys() & {"workers", "timeout", "ray"}:
            given["chosen_workers"] = 0
        return cls(**{**stored, **given})
