"""`train` with no settings, against the controller that an expert would design for each plant.

The gap is how much worse than that reference the policy is, as a share of the reference's return.
"""

import runpy
from statistics import median

import numpy as np

from benchmarks.learning import PLANTS, SEEDS, commanded
from benchmarks.yardstick import report

FIRST = "servo crane heat_pump wear ph quadtank exchanger lost_sales".split()  # noqa: SIM905
FURTHER = "drive mill silo admission battery".split()  # noqa: SIM905
EPISODES = 200


def mean_return(make_env, act):
    """Of episodes played side by side. They are all of one length."""
    envs = [make_env() for _ in range(EPISODES)]
    observations = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]
    total, is_over = 0.0, False
    while not is_over:
        steps = [env.step(action) for env, action in zip(envs, act(observations), strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        total, is_over = total + sum(rewards), any(terminated) or any(truncated)
    return total / EPISODES


def scored(name):
    """The median over the seeds of the gap, in percent, and of the command's CPU seconds."""
    plant = runpy.run_path(str(PLANTS / f"{name}.py"))
    experts = [plant["Reference"]() for _ in range(EPISODES)]
    reference = mean_return(plant["Env"], lambda seen: list(map(lambda f, x: f(x), experts, seen)))
    gaps, times = [], []
    for seed in SEEDS:
        policy, seconds = commanded(f"{PLANTS / name}.py:Env", seed)
        ours = mean_return(plant["Env"], lambda seen, policy=policy: policy(np.array(seen)))
        gaps.append(100 * (reference - ours) / abs(reference))
        times.append(seconds)
    listed = ", ".join(f"{gap:+.1f}%" for gap in gaps)
    print(f"{name}: {listed}; {median(times):.0f} CPU-s; memory: {policy.has_memory}", flush=True)
    return median(gaps), median(times)


def main() -> None:
    gaps, times, before = [], [], []
    for name in FIRST:
        gap, seconds = scored(name)
        gaps.append(gap)
        times.append(seconds)
        before.append(commanded(f"{PLANTS / name}.py:Env", release=True)[1])
    report("median gap, %", median(gaps), at_most=0)
    report("worst gap, %", max(gaps), at_most=5)
    name = f"CPU time ({median(times):.0f} s) over the release's ({median(before):.0f} s)"
    report(name, median(times) / median(before), at_most=1)
    gaps = [scored(name)[0] for name in FURTHER]
    report("further plants, median gap, %", median(gaps), at_most=5)
    report("further plants, worst gap, %", max(gaps), at_most=25)


if __name__ == "__main__":
    main()
