"""`train examples/quadtank.py` with no settings, against the two PI loops of an expert."""

import numpy as np

import simhitch
from benchmarks.learning import EXAMPLES, SEEDS, commanded
from benchmarks.plants.quadtank import Reference
from benchmarks.yardstick import report

SOURCE = EXAMPLES / "quadtank.py"


class TwoLoops(Reference):
    def __call__(self, seen):
        return {"pump": super().__call__(np.concatenate([seen["level"], seen["target"]]))}


def main() -> None:
    policies = {f"seed {seed}": commanded(SOURCE, seed)[0] for seed in SEEDS}
    results = simhitch.compare(SOURCE, {"PI": TwoLoops, **policies}, episodes=1000, seed=1000)
    for result in results.controllers:
        is_ours, loops = result.name != "PI", result.loops.values()
        iae = sum(loop.figures["iae"].mean for loop in loops)
        reference = sum(loop.figures["iae"].mean for loop in results["PI"].loops.values())
        offset = max(loop.figures["offset"].median for loop in loops)
        crossed = result.limits["overflow"].rate
        report(f"{result.name}, IAE of both loops", iae, at_most=reference if is_ours else None)
        report("  median offset of the worse loop", offset, at_most=0.05 if is_ours else None)
        report("  share of episodes over 16 cm", crossed, at_most=0.01 if is_ours else None)


if __name__ == "__main__":
    main()
