"""`record` against Minari's DataCollector, on the reactor under `pid`."""

import os
import tempfile
import warnings

import minari
import numpy as np

import simhitch
from benchmarks.yardstick import peak_megabytes, rates, report

EPISODE = 100  # steps


def ours(episodes=20_000):
    with tempfile.TemporaryDirectory() as folder:
        return len(simhitch.record("reactor", "pid", folder, episodes=episodes, worlds=1024))


def pid_actions(episodes):
    """Worked out beforehand, so that Minari's time holds no controller."""
    with tempfile.TemporaryDirectory() as folder:
        dataset = simhitch.record("reactor", "pid", folder, episodes=episodes)
        seeds, lengths = dataset.episodes["seed"], dataset.episodes["steps"]
        actions = np.split(dataset.to_d4rl()["actions"], np.cumsum(lengths)[:-1])
    return list(zip(seeds.tolist(), actions, strict=True))


def minaris(episodes):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        os.environ["MINARI_DATASETS_PATH"] = folder
        env = minari.DataCollector(simhitch.to_gymnasium("reactor", normalize=False))
        for seed, actions in episodes:
            env.reset(seed=seed)
            for action in actions:
                if any(env.step(action)[2:4]):
                    break
        return env.create_dataset("reactor-v0").total_steps


def main() -> None:
    episodes = pid_actions(50)
    measured = rates({"Minari": lambda: minaris(episodes), "record": ours})
    for name, rate in measured.items():
        report(f"{name}, steps per CPU-second", rate)
    report("record / Minari", measured["record"] / measured["Minari"], at_least=50)
    small, large = (peak_megabytes(ours, steps // EPISODE * 11 // 10) for steps in (10**6, 10**7))
    report("peak MB for a million steps", small)
    report("peak for 10 million / for a million", large / small, at_most=1.5)


if __name__ == "__main__":
    main()
