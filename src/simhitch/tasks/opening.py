"""Opens a task file's source, and poses the task on it."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from simhitch.contract import InputError, Simulator
from simhitch.loading.user_code import check_count
from simhitch.modelling.values import at
from simhitch.sources.opening import open_source
from simhitch.sources.source import Source
from simhitch.stepping.boundary import copying
from simhitch.tasks.file import read_task
from simhitch.tasks.outside import divided, is_outside_model
from simhitch.tasks.posing import posed


def open_task(path: Path, *, worlds: int, **options: Any) -> Simulator:
    """`horizon` replaces the task's own. Other options go to its source, over its [options]."""
    task = read_task(path)
    with at(path), ExitStack() as opened:
        if "horizon" in options:
            task = dataclasses.replace(task, horizon=check_count("horizon", options.pop("horizon")))
        if (name := task.source) is None:
            raise InputError('it names nothing to run; add a line such as source = "model.fmu"')
        options = {**Source.of(name, None, task.options).options, **options}
        clock = None
        if is_outside_model(name):
            task, options, clock = divided(task, name, options)
        source = opened.enter_context(open_source(Source(name, options), worlds))
        if clock:
            source.spec = dataclasses.replace(source.spec, sample_time=clock)
        if task.horizon and not source.spec.simultaneous:
            # Only the source can give a last row to the agents whose turn it is not.
            source.close()
            options["horizon"], task = task.horizon, dataclasses.replace(task, horizon=None)
            source = opened.enter_context(open_source(Source(name, options), worlds))
        simulator = posed(task, copying(source))
        opened.pop_all()
    return simulator
