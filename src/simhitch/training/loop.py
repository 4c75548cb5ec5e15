"""Rounds of learning. However they end, the last whole round is saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from simhitch.contract import InputError
from simhitch.policy import Policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.policy.file import save_policy
from simhitch.training.checkpoint import FILE_NAME as CHECKPOINT
from simhitch.training.checkpoint import Checkpoint, save_checkpoint
from simhitch.training.learner import Learner, Lesson
from simhitch.training.monitor import Monitor
from simhitch.version import __version__

_SECONDS_BETWEEN_SAVES = 2.0
_MOST_TIME_SAVING = 0.02  # as a share of the run


def learn(
    learner: Learner, run: Checkpoint, name: str, folder: Path, monitor: Monitor
) -> Checkpoint:
    def save() -> None:
        about = {
            "simulator": name,
            "algo": run.settings.algo,
            "library": run.library,
            "steps": run.steps,
            "seed": run.seed,
            "simhitch": __version__,
        }
        save_checkpoint(run, folder / CHECKPOINT)  # first, so that a policy can always be resumed
        save_policy(Policy(policies, about), folder / POLICY)

    run, policies, save_at = run.after(Lesson(), learner.state()), learner.policies(), 0.0
    with _termination_interrupts(), monitor.watching(run):
        try:
            while True:
                if (now := time.monotonic()) >= save_at:
                    save()
                    spent = time.monotonic() - now
                    save_at = now + max(_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SAVING)
                if (
                    run.steps >= run.settings.steps
                    or not (lesson := learner.learn(run.steps)).steps
                ):
                    return run
                state = learner.state()
                if not all(np.isfinite(each).all() for each in state.values()):
                    raise InputError("training has diverged; try a lower learning_rate")
                run, policies = run.after(lesson, state), learner.policies()
                monitor.show(run, lesson)
        except BaseException:
            monitor.say(f"stopping after {run.steps:,} steps; --resume goes on from {folder}")
            raise
        finally:
            save()


@contextmanager
def _termination_interrupts() -> Iterator[None]:
    """Makes SIGTERM act as Ctrl-C does. Only the main thread may handle signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual or signal.SIG_DFL)
