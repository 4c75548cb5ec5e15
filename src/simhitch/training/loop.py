"""Rounds of learning. However they end, the last whole round and the best policy are saved."""

import dataclasses
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from simhitch.contract import InputError
from simhitch.diagnosis import early_warning
from simhitch.policy import Policy, load_policy, save_policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.training.checkpoint import FILE_NAME as CHECKPOINT
from simhitch.training.checkpoint import Checkpoint, save_checkpoint
from simhitch.training.evaluation import Evaluation
from simhitch.training.learner import Learner
from simhitch.training.monitor import Monitor
from simhitch.training.schedule import Schedule
from simhitch.version import __version__

_SECONDS_BETWEEN_SAVES = 2.0
_MOST_TIME_SAVING = 0.02  # as a share of the run


class Training:
    def __init__(
        self,
        learner: Learner,
        run: Checkpoint,
        folder: Path,
        monitor: Monitor,
        deadline: float,
        is_taught: bool = False,
    ) -> None:
        self._learner, self._folder, self._monitor = learner, folder, monitor
        self._schedule = Schedule(run.settings, run.steps, run.progress, deadline)
        self._run = dataclasses.replace(run, state=learner.state())
        self._has_warned = False
        self._latest = self._policy()
        self._best: Policy | None = self._latest if is_taught else None
        self._best_evaluation: Evaluation | None = None
        if run.state is not None and (folder / POLICY).exists():
            self._best = load_policy(folder)

    def run(self) -> Checkpoint:
        with _interruptions() as interrupted, self._monitor.watching(self._run):
            try:
                self._learn(interrupted)
            except BaseException:
                steps, folder = self._run.steps, self._folder
                self._monitor.say(f"stopping after {steps:,} steps; --resume goes on from {folder}")
                raise
            finally:
                self._save()
        return self._run

    def _learn(self, interrupted: threading.Event) -> None:
        schedule, learner, save_at, is_evaluated = self._schedule, self._learner, 0.0, True
        if self._best and schedule.steps_left:
            self._best_evaluation = learner.evaluate(self._best)
        while True:
            if interrupted.is_set():
                raise KeyboardInterrupt
            if (now := time.monotonic()) >= save_at:
                self._save()
                spent = time.monotonic() - now
                save_at = now + max(_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SAVING)
            if not (most := schedule.steps_left):
                break
            if not (iteration := learner.learn(schedule.progress, most)).steps:
                break
            state = learner.state()
            if not all(np.isfinite(each).all() for each in state.values()):
                raise InputError("training has diverged; try a lower learning_rate")
            schedule.advance(iteration.steps)
            self._run = self._run.after(iteration, state=state, progress=schedule.progress)
            self._latest = self._policy()
            self._best = self._best if self._best_evaluation else None
            if is_evaluated := schedule.is_evaluation_due:
                schedule.note(self._evaluate())
            self._monitor.show(self._run, iteration)
            self._warn()
        if not is_evaluated:
            self._evaluate()

    def _warn(self) -> None:
        run, has_limits = self._run, bool(self._learner.spec.limits)
        if self._has_warned:
            return
        if symptom := early_warning(run.learning_curve, run.progress, has_limits):
            self._has_warned = True
            self._monitor.say(str(symptom))

    def _evaluate(self) -> Evaluation | None:
        if evaluation := self._learner.evaluate(self._latest):
            points = *self._run.evaluations, (self._run.steps, evaluation.mean)
            self._run = dataclasses.replace(self._run, evaluations=points)
            if not (self._best_evaluation and evaluation.is_worse_than(self._best_evaluation)):
                self._best, self._best_evaluation = self._latest, evaluation
        return evaluation

    def _policy(self) -> Policy:
        run = self._run
        about = {
            "simulator": self._learner.spec.name,
            "source": run.source.get("name"),
            "options": run.source["options"],
            "algo": run.settings.algo,
            "library": run.library,
            "steps": run.steps,
            "seed": run.seed,
            "simhitch": __version__,
        }
        return Policy(self._learner.policies(), about)

    def _save(self) -> None:
        save_checkpoint(self._run, self._folder / CHECKPOINT)  # first, so a policy can be resumed
        save_policy(self._best or self._latest, self._folder / POLICY)


@contextmanager
def _interruptions() -> Iterator[threading.Event]:
    """Makes SIGTERM act as Ctrl-C does, and notes either: JAX's garbage collection hook swallows
    an exception that is raised in it. Only the main thread may handle signals.
    """
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    with ExitStack() as held:
        if threading.current_thread() is threading.main_thread():
            is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            for each in [signal.SIGTERM] + [signal.SIGINT] * is_usual:
                held.callback(signal.signal, each, signal.signal(each, interrupt) or signal.SIG_DFL)
        yield interrupted
