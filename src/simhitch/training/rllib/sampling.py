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
from simhitch.training.learner import Problem
from simhitch.training.rllib.runner import LedgerRunner, Request, Samples


class Sampler(NamedTuple):
    problem: Callable[[], Problem]
    """For each request."""
    serve: Callable[[Request], tuple[list[Samples], int]]
    """Shares a request out. Gives what came back, and how many episodes went down with a runner."""


@contextmanager
def sampler(problem: Problem, config: Any) -> Iterator[Sampler]:
    if problem.runtime.ray is None:
        runner = LedgerRunner(config=config)
        try:
            yield Sampler(lambda: problem, lambda request: ([runner.sample(request=request)], 0))
        finally:
            runner.stop()
        return
    runtime = dataclasses.replace(problem.runtime, faults=None)  # the workers do not share our disk
    problem = dataclasses.replace(problem, runtime=runtime, state=None)
    with Cluster(str(runtime.ray), [problem.source.origin], problem.source.options) as cluster:
        list(cluster.map(_rehearse, [problem]))
        count = max(min(int(ray.available_resources().get("CPU", 0)) + 1, cluster.cpus), 1)
        count = min(count, problem.settings.worlds)
        config = config.copy().env_runners(env_runner_cls=LedgerRunner, num_env_runners=count)
        group = EnvRunnerGroup(config=config, local_env_runner=False)
        try:
            yield Sampler(cluster.payload(problem).open, partial(_serve, group, problem))
        finally:
            group.stop()


def _rehearse(problem: Problem) -> None:
    """What a worker lacks is one line here, and would be pages from an actor that cannot start."""
    problem.open(1).close()


def _serve(group: Any, problem: Problem, request: Request) -> tuple[list[Samples], int]:
    lost = 0
    for _ in range(RETRIES + 1):
        group.probe_unhealthy_env_runners(0.1 if group.num_healthy_remote_workers() else DEADLINE)
        if not (count := group.num_healthy_remote_workers()):
            break
        share = dataclasses.replace(
            request, wanted=-(-request.wanted // count), most=request.most // count
        )
        outcomes = group.foreach_env_runner(partial(_sample, share), local_env_runner=False)
        lost += (count - len(outcomes)) * problem.settings.worlds // group.num_remote_workers()
        for _, error in outcomes:
            if error is not None:
                raise error
        if outcomes:
            return [samples for samples, _ in outcomes], lost
    raise SimulatorError(
        f"no runner is left on the Ray cluster at {problem.runtime.ray}; if {problem.spec.name}"
        " crashes them, --workers 1 makes a crash lose only its episodes"
    )


def _sample(request: Request, runner: LedgerRunner) -> tuple[Any, Any]:
    return attempt(partial(runner.sample, request=request))
