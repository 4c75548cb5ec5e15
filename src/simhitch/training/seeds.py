"""Several runs that differ in their seed alone, of which the best is kept."""

import dataclasses
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from simhitch.comparison import compare
from simhitch.comparison.summary import number
from simhitch.contract import InputError, SimhitchError
from simhitch.loading.extras import needs
from simhitch.policy import Policy, load_policy, save_policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.processes.children import Child, dumps
from simhitch.randomness.seeds import episode_seeds
from simhitch.sources.source import Source
from simhitch.training.checkpoint import FILE_NAME as CHECKPOINT
from simhitch.training.checkpoint import Checkpoint, save_checkpoint
from simhitch.training.folder import clear
from simhitch.training.monitor import Monitor
from simhitch.training.start import Start, learn

Outcome = tuple[Checkpoint, Policy]

_CHOOSING = -(2**40)  # the number of the seed whose episodes choose the best run


def learn_with_seeds(
    start: Start, count: int, source: Source, monitor: Monitor
) -> tuple[Checkpoint, list[str]]:
    """The best run, which is then in the folder, and a line on the spread of them all."""
    first, runtime, folder = start.run.seed, start.runtime, start.folder
    here = dataclasses.replace(runtime, ray=None, faults=None)
    outcomes: dict[str, Outcome] = {}
    with ExitStack() as held:
        run_all, at_once = _mapper(start, count, held)
        seconds = start.seconds / -(-count // at_once)
        each = dataclasses.replace(start, runtime=here, seconds=seconds)
        monitor.say(f"training with {count} seeds, {at_once} at a time")
        for run, policy in run_all(partial(_learn, each), range(first, first + count)):
            monitor.say(f"seed {run.seed} is done, after {run.steps:,} steps")
            if not outcomes:  # so that an interruption does not lose all
                clear(folder, keep_logs=False)
                _keep(start, run, policy)
            outcomes[f"seed {run.seed}"] = run, policy
    results = compare(
        source,
        {name: policy for name, (_, policy) in outcomes.items()},
        episodes=min(max(run.episodes // 10, 6), 100),
        seed=int(episode_seeds(first, _CHOOSING)[0]),
        worlds=here.worlds,
        workers=here.workers,
        timeout=here.timeout,
    ).controllers
    best = min(results, key=lambda each: (len(each.broken_limits), -each.mean))
    _keep(start, *outcomes[best.name])
    means = ", ".join(f"{number(each.mean)} ({each.name})" for each in results)
    line = f"On other episodes, the {count} runs had mean returns of {means}; {best.name} is kept."
    return outcomes[best.name][0], [line]


def _keep(start: Start, run: Checkpoint, policy: Policy) -> None:
    run = dataclasses.replace(run, runtime={**run.runtime, "ray": None})
    save_checkpoint(run, start.folder / CHECKPOINT)
    save_policy(policy, start.folder / POLICY)


def _learn(start: Start, seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        run, folder = dataclasses.replace(start.run, seed=seed), Path(name)
        run = learn(dataclasses.replace(start, run=run, folder=folder), Monitor(folder, quiet=True))
        return run, load_policy(folder)


def _mapper(start: Start, count: int, held: ExitStack) -> tuple[Callable[..., Any], int]:
    """A `map` that runs on the cluster, on the cores, or here; and how many it runs at once."""
    source, runtime = start.source, start.runtime
    if runtime.ray:
        with needs("rllib", "--ray"):
            from simhitch.execution.cluster.tasks import Cluster
        cluster = held.enter_context(Cluster(runtime.ray, [source.origin], source.options))
        return cluster.map, max(min(cluster.cpus, count), 1)
    at_once = min(count, (os.cpu_count() or 1) // max(runtime.workers, 1))
    try:
        dumps(start)
    except InputError:
        at_once = 1
    if at_once <= 1 or runtime.worlds:  # given worlds may be all that a licence allows
        return map, 1
    return partial(_in_children, at_once), at_once


def _in_children(
    at_once: int, function: Callable[[int], Outcome], seeds: Sequence[int]
) -> Iterator[Outcome]:
    for first in range(0, len(seeds), at_once):
        with ExitStack() as held:
            jobs = [partial(_serve, function, seed) for seed in seeds[first : first + at_once]]
            for child in [held.enter_context(Child(job)) for job in jobs]:
                if isinstance(outcome := pickle.loads(child.receive()), SimhitchError):
                    raise outcome
                yield outcome


def _serve(function: Callable[[int], Outcome], seed: int, connection: Connection) -> None:
    try:
        connection.send(dumps(function(seed)))
    except SimhitchError as error:
        connection.send(dumps(error))
