"""`Comparison`: the results, as text, as JSON and episode by episode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from simhitch.comparison.results import PairedResults, Result
from simhitch.comparison.statistics import CONFIDENCE
from simhitch.comparison.summary import as_text
from simhitch.comparison.sweep import Sweep
from simhitch.comparison.trajectories import entries
from simhitch.contract import InputError, Picture, Values, take
from simhitch.files.strict_json import plain
from simhitch.loading.extras import needs

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Comparison(PairedResults):
    """`comparison["pid"]` is that controller's `Result`. Printing it gives the tables."""

    illustrate: Callable[[], Mapping[str, Sequence[Picture]]]
    """Has the simulator draw the first episode of each controller."""
    _: KW_ONLY
    replay: Callable[[Result, int], Mapping[str, Values]] = lambda result, episode: {}
    """Runs one episode again, for its rows by role."""
    chosen_episodes: Sequence[int] = ()
    """Those that a report draws, beside the median and the worst."""
    sweep: Sweep | None = None

    def __repr__(self) -> str:
        return as_text(self, self.sweep)

    def episode(self, which: int | str) -> "pd.DataFrame":
        """Every controller's rows of an episode: its number from 0, "median" or "worst"."""
        with needs("datasets", "a data frame"):
            import pandas as pd

        number = self.notable_episodes.get(which, which) if isinstance(which, str) else which
        number = checked_episode(number, len(self.seeds))
        frames = []
        for result in self.controllers:
            for role, rows in self.rows_of(result, number).items():
                columns = {"controller": result.name, "role": role} | {
                    entry: values
                    for name, column in rows.items()
                    if not name.startswith("limit.")
                    for entry, values in entries(name, column)
                }
                frames.append(pd.DataFrame(columns))
        frame = pd.concat(frames or [pd.DataFrame()], ignore_index=True)
        needless = ["role", "agent"] if self.spec.agent_count == 1 else []
        return frame.drop(columns=["episode", *needless], errors="ignore")

    def rows_of(self, result: Result, episode: int) -> Mapping[str, Values]:
        """One episode's rows, by role. It is run again unless it was kept; a lost one has none."""
        if not result.finished[episode]:
            return {}
        kept = {
            role: take(rows, np.flatnonzero(rows["episode"] == episode))
            for role, rows in result.trajectories.items()
            if episode in rows["episode"]
        }
        return kept if len(kept) == len(self.spec.roles) else self.replay(result, episode)

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: what is not known is null."""
        controllers = [
            {
                **each.figures(),
                "returns": each.returns,
                "steps": each.steps,
                "terminated": each.terminated,
                "episode_metrics": each.episode_metrics,
            }
            for each in self.controllers
        ]
        document = {
            "format_version": FORMAT_VERSION,
            "simulator": self.spec.name,
            "options": self.options,
            "seed": self.seed,
            "episodes": len(self.seeds),
            "seeds": self.seeds,
            "starts": self.starts,
            "time_unit": self.spec.sample_time and self.spec.sample_time.unit,
            "controllers": controllers,
            "confidence": CONFIDENCE,
            "differences": [asdict(each) | {"verdict": each.verdict} for each in self.differences],
            "notes": self.notes,
            "sweep": self.sweep and self.sweep.to_json(),
        }
        return {name: plain(value) for name, value in document.items()}


def checked_episode(number: Any, episodes: int) -> int:
    if not isinstance(number, int | np.integer) or not 0 <= number < episodes:
        raise InputError(f"there is no episode {number!r}; they run from 0 to {episodes - 1:,}")
    return int(number)
