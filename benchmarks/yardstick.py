"""Measures speeds against each other in one run, so that figures carry between machines."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium

Work = Callable[[], int]
"""Does a second or so of work, and returns how many steps that was."""


def cartpole_loop(steps: int = 50_000) -> int:
    """One "CartPole" is the speed of this loop."""
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()
    return steps


def rates(
    works: Mapping[str, Work], clock: Callable[[], float] = time.process_time, rounds: int = 3
) -> dict[str, float]:
    """Steps per second of each: the median of interleaved rounds, after one round to warm up."""
    measured: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds + 1):
        for name, work in works.items():
            began = clock()
            measured[name].append(work() / (clock() - began))
    return {name: statistics.median(each[1:]) for name, each in measured.items()}


def cartpoles(works: Mapping[str, Work]) -> dict[str, float]:
    """Each one's steps per CPU-second, divided by those of `cartpole_loop`."""
    measured = rates({"CartPole": cartpole_loop, **works})
    return {name: measured[name] / measured["CartPole"] for name in works}


def peak_megabytes(function: Callable[..., object], *arguments: object) -> float:
    """The most memory that a fresh process holds while it calls the function."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak_after, function, *arguments).result()


def _peak_after(function: Callable[..., object], *arguments: object) -> float:
    function(*arguments)
    # Not getrusage, whose peak is inherited from the parent.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def report(
    what: str, value: float, at_least: float | None = None, at_most: float | None = None
) -> None:
    """Prints one figure, and whether it meets its target."""
    verdict = ""
    if at_least is not None:
        verdict = f"  (at least {at_least:g}: {'met' if value >= at_least else 'MISSED'})"
    if at_most is not None:
        verdict = f"  (at most {at_most:g}: {'met' if value <= at_most else 'MISSED'})"
    print(f"{what}: {value:.4g}{verdict}", flush=True)
