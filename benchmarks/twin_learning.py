"""From few real steps to a controller: the gap to each plant's reference, on the true plant.

python -m benchmarks.twin_learning [log|nothing|teacher ...] [--plants NAME ...] [--seeds N ...]
"""

import argparse
import runpy
import statistics
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import simhitch

FOLDER = Path(__file__).parent / "plants"
CONTINUOUS = "servo", "crane", "quadtank", "exchanger", "ph"
ALL = *CONTINUOUS, "heat_pump", "wear", "lost_sales"
EPISODES, LOGGED, NOISE = 200, 5000, 0.15


def play(plant: str, act) -> tuple[float, int]:
    """The mean return on the seeds 0 to 199, and an episode's steps. `act` takes them together."""
    make = runpy.run_path(str(FOLDER / f"{plant}.py"))["Env"]
    envs = [make() for _ in range(EPISODES)]
    seen, total, steps = [env.reset(seed=n)[0] for n, env in enumerate(envs)], 0.0, 0
    while True:
        results = [env.step(each) for env, each in zip(envs, act(np.array(seen)), strict=True)]
        seen, rewards, _, over, _ = zip(*results, strict=True)
        total, steps = total + np.mean(rewards), steps + 1
        if all(over):
            return total, steps


@cache
def reference(plant: str) -> tuple[float, int]:
    make = runpy.run_path(str(FOLDER / f"{plant}.py"))["Reference"]
    each = [make() for _ in range(EPISODES)]
    return play(plant, lambda seen: [act(row) for act, row in zip(each, seen, strict=True)])


def gap(plant: str, mean_return: float) -> float:
    return (reference(plant)[0] - mean_return) / abs(reference(plant)[0])


def log(plant: str, folder: Path, seed: int, steps: int | None):
    env, controller = (f"{FOLDER / plant}.py:{each}" for each in ("Env", "Reference"))
    episodes = round(LOGGED / reference(plant)[1])
    data = simhitch.record(
        env, controller, folder / "log", episodes=episodes, noise=NOISE, seed=seed
    )
    began = time.process_time()
    simhitch.fit(data, folder / "twin", seed=seed)
    fitted = time.process_time() - began
    run = simhitch.train(folder / "twin", folder / "run", seed=seed, steps=steps)
    warned = run.verdict.lines[0].startswith("Do not trust")
    outside = run.comparison["policy"].metrics["outside_data"]
    return run, (
        f"promised {gap(plant, run.comparison['policy'].mean):+.1%}, the log"
        f" {gap(plant, data.episodes['return'].mean()):+.1%}, outside {outside:.1%},"
        f" {'warned' if warned else 'not warned'}, fit {fitted:.0f} CPU-s"
    )


def nothing(plant: str, folder: Path, seed: int, steps: int | None):
    return simhitch.train(f"{FOLDER / plant}.py:Env", folder, seed=seed, steps=steps or 20_000), ""


def teacher(plant: str, folder: Path, seed: int, steps: int | None):
    env, controller = (f"{FOLDER / plant}.py:{each}" for each in ("Env", "Reference"))
    run = simhitch.train(env, folder, seed=seed, steps=steps or 50_000, start_from=controller)
    return run, f"kept step {run.policy.about['steps']:,}"


def main() -> None:
    ways = {each.__name__: each for each in (log, nothing, teacher)}
    parser = argparse.ArgumentParser()
    parser.add_argument("ways", nargs="*", default=list(ways))
    parser.add_argument("--plants", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for way in given.ways:
        medians = []
        for plant in given.plants or (ALL if way == "log" else CONTINUOUS):
            gaps = []
            for seed in given.seeds:
                began = time.process_time()
                with tempfile.TemporaryDirectory() as folder:
                    run, more = ways[way](plant, Path(folder), seed, given.steps)
                spent = time.process_time() - began
                run.policy.reset()
                gaps.append(
                    gap(plant, play(plant, lambda seen, p=run.policy: p.predict(seen)[0])[0])
                )
                print(
                    f"{way} {plant} {seed}: {gaps[-1]:+.1%} in {spent:.0f} CPU-s; {more}",
                    flush=True,
                )
            medians += [statistics.median(gaps)] * (plant in CONTINUOUS)
        if medians:
            print(f"{way}: median gap {statistics.median(medians):+.1%}, worst {max(medians):+.1%}")


if __name__ == "__main__":
    main()
