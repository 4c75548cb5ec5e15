"""Shows a run as it goes: a progress bar, and TensorBoard logs on request."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from simhitch.loading.extras import needs
from simhitch.training.checkpoint import Checkpoint
from simhitch.training.learner import Lesson

LOGS = "tensorboard"
_LINES = 10  # in a log file, where no bar can be drawn


class Monitor:
    def __init__(self, folder: Path, tensorboard: bool) -> None:
        self._folder = folder
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._make_writer: Any = None
        self._writer: Any = None
        if tensorboard:
            with needs("tensorboard", "--tensorboard"):
                import tensorboard as _  # noqa: F401 (torch's own error names no remedy)
                from torch.utils.tensorboard import SummaryWriter
            self._make_writer = SummaryWriter

    @contextmanager
    def watching(self, run: Checkpoint) -> Iterator[None]:
        settings = run.settings
        self.say(
            f"training with {settings.algo.upper()} for {settings.steps:,} steps,"
            f" worlds={settings.worlds}"
        )
        self._task = self._bar.add_task("", total=settings.steps, completed=run.steps)
        with ExitStack() as held:
            if not self._bar.disable:
                held.enter_context(self._bar)
            if self._make_writer:
                self._writer = held.enter_context(self._make_writer(self._folder / LOGS))
            yield

    def show(self, run: Checkpoint, lesson: Lesson) -> None:
        text = f"{run.steps:,} steps"
        text += f", mean return {run.curve[-1][1]:.4g}" if run.curve else ""
        text += f", {run.lost:,} lost" if run.lost else ""
        self._bar.update(self._task, completed=run.steps, description=text)
        before, now = (
            _LINES * n // run.settings.steps for n in (run.steps - lesson.steps, run.steps)
        )
        if self._bar.disable and now > before:
            self.say(text)
        if self._writer:
            returns = {"mean_return": run.curve[-1][1]} if lesson.returns else {}
            for name, value in (returns | {"lost_episodes": run.lost} | lesson.log).items():
                self._writer.add_scalar(name, value, run.steps)

    def say(self, text: str) -> None:
        self._console.print(text)
