"""What comparing and recording share: opening the source, here or on a cluster, and bookkeeping."""

import dataclasses
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from simhitch.contract import Array, Column, Simulator, Values, join, take
from simhitch.execution.resolve import make, make_batch
from simhitch.stepping.rollout import Ended, Plan

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Job:
    """A source, and how to run it. It can be sent to another machine."""

    source: Any
    options: Mapping[str, Any]
    worlds: int | None
    workers: int
    timeout: float | None
    faults: Path | None

    def open(self, most: int) -> Simulator:
        """The simulator, with no more worlds than `most` unless the user asked for them."""
        how = {"worlds": self.worlds, "workers": self.workers, "timeout": self.timeout}
        return make_batch(self.source, most, **how, faults=self.faults, **self.options)

    def open_one(self) -> Simulator:
        """One world, to read the spec or to draw."""
        return make(self.source, workers=min(self.workers, 1), timeout=self.timeout, **self.options)

    def on_cluster(
        self,
        address: str,
        controllers: Sequence[Any],
        function: Callable[["Job", Item], Outcome],
        items: Iterable[Item],
    ) -> Generator[Outcome, None, None]:
        """`function(job, item)` for each item, in order."""
        from simhitch.execution.cluster import Cluster

        job = dataclasses.replace(self, faults=None)  # the workers do not share our disk
        with Cluster(address, [self.source, *controllers], self.options) as cluster:
            yield from cluster.map(partial(function, job), list(items))


def slices(plan: Plan, size: int) -> list[Plan]:
    """The plan's episodes, `size` at a time."""
    firsts = range(0, len(plan.episodes), size)
    return [dataclasses.replace(plan, episodes=plan.episodes[at : at + size]) for at in firsts]


def episode_columns(ended: Sequence[Ended], metrics: Mapping[str, Column]) -> dict[str, Array]:
    """One row for each episode, in order. What a lost episode cannot tell is NaN."""

    def of(each: Ended) -> Values:
        measured = {"return": each.returns} | {
            f"metric.{name}": each.metrics.get(name, np.nan) for name in metrics
        }
        known = {name: np.where(each.lost, np.nan, values) for name, values in measured.items()}
        facts = {"episode": each.episode, "seed": each.seed, "lost": each.lost}
        return facts | {"steps": each.decisions} | known

    columns = join([of(each) for each in ended])
    return take(columns, np.argsort(columns["episode"]))


def steps_within(lives: Array) -> Array:
    """For sorted labels, each row's place among those with the same label."""
    steps: Array = np.arange(len(lives)) - np.searchsorted(lives, lives)
    return steps


@contextmanager
def progress_bar(title: str, episodes: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts finished episodes. The bar shows in a terminal only."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield partial(progress.advance, progress.add_task(title, total=episodes))
