"""Where experience is gathered: in this process, or by RLlib's runners on a cluster."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from simhitch.contract import SimulatorError
from simhitch.execution.cluster.tasks import DEADLINE, RETRIES, Cluster, attempt
from simhitch.training.learner import Job
from simhitch.training.rllib.runner import Harvest, LedgerRunner, Order


class Crew(NamedTuple):
    job: Callable[[], Job]
    """For each order."""
    fill: Callable[[Order], tuple[list[Harvest], int]]
    """Shares an order out. Gives what came back, and how many episodes went down with a runner."""


@contextmanager
def hired(job: Job, config: Any) -> Iterator[Crew]:
    if job.ray is None:
        runner = LedgerRunner(config=config)
        try:
            yield Crew(lambda: job, lambda order: ([runner.sample(order=order)], 0))
        finally:
            runner.stop()
        return
    options = {**job.options, "faults": None}  # the workers do not share our disk
    job = dataclasses.replace(job, options=options, state=None)
    with Cluster(str(job.ray), [job.source], options) as cluster:
        list(cluster.map(_rehearse, [job]))
        count = max(min(int(ray.available_resources().get("CPU", 0)) + 1, cluster.cpus), 1)
        count = min(count, job.settings.worlds)
        config = config.copy().env_runners(env_runner_cls=LedgerRunner, num_env_runners=count)
        group = EnvRunnerGroup(config=config, local_env_runner=False)
        try:
            yield Crew(cluster.payload(job).open, partial(_fill, group, job))
        finally:
            group.stop()


def _rehearse(job: Job) -> None:
    """What a worker lacks is one line here, and would be pages from an actor that cannot start."""
    job.open(1).close()


def _fill(group: Any, job: Job, order: Order) -> tuple[list[Harvest], int]:
    lost = 0
    for _ in range(RETRIES + 1):
        group.probe_unhealthy_env_runners(0.1 if group.num_healthy_remote_workers() else DEADLINE)
        if not (count := group.num_healthy_remote_workers()):
            break
        share = dataclasses.replace(
            order, wanted=-(-order.wanted // count), most=order.most // count
        )
        outcomes = group.foreach_env_runner(partial(_sample, share), local_env_runner=False)
        lost += (count - len(outcomes)) * job.settings.worlds // group.num_remote_workers()
        for _, error in outcomes:
            if error is not None:
                raise error
        if outcomes:
            return [harvest for harvest, _ in outcomes], lost
    raise SimulatorError(
        f"no runner is left on the Ray cluster at {job.ray}; if {job.spec.name} crashes them,"
        " --workers 1 makes a crash lose only its episodes"
    )


def _sample(order: Order, runner: LedgerRunner) -> tuple[Any, Any]:
    return attempt(partial(runner.sample, order=order))
