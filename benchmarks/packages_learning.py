"""`train` on other people's environments of each form, unedited.

They are in no extra, since or-gym asks for a gym that cannot be built today:

    pip install bsuite lbforaging rware mo-gymnasium gym==0.26.2 && pip install --no-deps or-gym
"""

import importlib.util
import itertools
import sys
import tempfile
from pathlib import Path

from benchmarks.learning import report_lead, trained

SEEDS = (0, 1, 2)
RUNS = {
    "bsuite": ("bsuite:load_from_id", {"bsuite_id": "catch/0"}, 30_000),
    "or_gym": ("or_gym:InvManagement-v1", {}, 30_000),
    "lbforaging": ("lbforaging:Foraging-5x5-2p-1f-v3", {}, 60_000),
    "rware": ("rware:rware-tiny-2ag-easy-v2", {}, 300_000),
    "mo_gymnasium": ("weighed.toml", {}, 30_000),
}
TASK = 'source = "mo_gymnasium:deep-sea-treasure-v0"\nreward = [1, 0.5]\n'


def main(packages: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (task := Path(folder, "weighed.toml")).write_text(TASK)
        for seed, package in itertools.product(SEEDS, packages):
            if not importlib.util.find_spec(package):
                print(f"{package} is not installed")
                continue
            source, options, steps = RUNS[package]
            source = task if source == task.name else source
            run = trained(source, options=options, steps=steps, seed=seed, episodes=50)
            report_lead(f"{package}, seed {seed}", run.comparison, "random")


if __name__ == "__main__":
    main(sys.argv[1:] or list(RUNS))
