"""Shows a run as it goes: a progress bar, and TensorBoard logs on request."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from simhitch.loading.extras import needs
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.folder import LOG_SUFFIX, LOGS
from simhitch.training.learner import Iteration

_LINES = 10  # in a log file, where no bar can be drawn


class Monitor:
    def __init__(self, folder: Path, tensorboard: bool = False, quiet: bool = False) -> None:
        self._folder = folder
        self._console = Console(
            stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=quiet
        )
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            disable=quiet or not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._lines = 0
        self._log: Any = None
        if tensorboard:
            with needs("tensorboard", "--tensorboard"):
                from tensorboard.summary.writer.event_file_writer import EventFileWriter
            self._log = EventFileWriter

    @contextmanager
    def watching(self, run: Checkpoint) -> Iterator[None]:
        settings = run.settings
        self.say(
            f"training with {settings.algo.upper()} for"
            f"{' about' * settings.stop_early} {settings.steps:,} steps, worlds={settings.worlds}"
        )
        self._task = self._bar.add_task("", total=1)
        with ExitStack() as held:
            if not self._bar.disable:
                held.enter_context(self._bar)
            if self._log:
                writer = self._log(str(self._folder / LOGS), filename_suffix=LOG_SUFFIX)
                self._writer = held.enter_context(closing(writer))
            yield

    def show(self, run: Checkpoint, iteration: Iteration) -> None:
        text = f"{run.steps:,} steps"
        if points := run.evaluations or run.curve:
            text += f", mean return {points[-1][1]:.4g}"
        text += f", {run.lost:,} lost" if run.lost else ""
        self._bar.update(self._task, completed=run.progress, description=text)
        if self._bar.disable and self._lines < (lines := int(_LINES * run.progress + 1e-6)):
            self._lines = lines
            self.say(text)
        if self._log:
            figures = {"lost_episodes": run.lost, **iteration.log}
            for name, points in (("mean_return", run.curve), ("evaluation", run.evaluations)):
                if points and points[-1][0] == run.steps:
                    figures[name] = points[-1][1]
            self._write(figures, run.steps)

    def say(self, text: str) -> None:
        self._console.print(text)

    def _write(self, figures: Mapping[str, float], step: int) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        values = [{"tag": name, "simple_value": value} for name, value in figures.items()]
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary={"value": values}))
