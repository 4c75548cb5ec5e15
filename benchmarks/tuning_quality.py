"""`tune` against the experts' controllers: their own numbers found again, and a pid of its own."""

import inspect
import runpy
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import simhitch
from benchmarks.yardstick import report

PLANTS = Path(__file__).with_name("plants")
SEEDS = 0, 1, 2
EPISODES = range(200)


def mean_return(env: Any, new_controller: Callable[[], Any]) -> float:
    """In a plain Gymnasium loop, so that nothing of ours does the scoring."""
    total = 0.0
    for seed in EPISODES:
        observation, act, is_over = env.reset(seed=seed)[0], new_controller(), False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, is_over = total + reward, terminated or truncated
    return total / len(EPISODES)


def measure(name: str, plant: dict[str, Any], run: Callable[..., Any], at_most: float) -> None:
    reference = mean_return(plant["Env"](), plant["Reference"])
    for seed in SEEDS:
        began = time.process_time()
        tuning = run(seed=seed)
        seconds = time.process_time() - began
        maker = partial(_fresh, tuning.policy) if tuning.policy else tuning.controller
        gap = (reference - mean_return(plant["Env"](), maker)) / abs(reference)
        report(f"{name}, seed {seed}, % worse than the reference", 100 * gap, at_most=at_most)
        report(f"{name}, seed {seed}, CPU-seconds", seconds)


def own_numbers(name: str) -> None:
    """Each range runs from 0 to ten times the expert's number, and the start is its middle."""
    plant = runpy.run_path(str(PLANTS / f"{name}.py"))
    defaults = {n: p.default for n, p in inspect.signature(plant["Reference"]).parameters.items()}
    start = partial(plant["Reference"], **{n: 5 * each for n, each in defaults.items()})
    vary = {n: (0, 10 * each) for n, each in defaults.items()}
    measure(f"{name}'s reference", plant, partial(simhitch.tune, plant["Env"], start, vary=vary), 2)


def pid(name: str) -> None:
    plant = runpy.run_path(str(PLANTS / f"{name}.py"))
    run = partial(simhitch.tune, PLANTS / f"{name}_setpoints.toml", "pid")
    measure(f"pid on {name}", plant, run, 10)


def _fresh(policy: Any) -> Callable[[Any], Any]:
    policy.reset()
    return lambda observation: np.ravel(policy(observation))


def main(names: Iterable[str]) -> None:
    for name in names:
        own_numbers(name)
        if (PLANTS / f"{name}_setpoints.toml").exists():
            pid(name)


if __name__ == "__main__":
    main(sys.argv[1:] or ["quadtank", "exchanger", "lost_sales"])
