"""What `train --no-check` says of tasks that teach the wrong thing, and of their repaired twins."""

from benchmarks.learning import SEEDS, TESTS, trained
from benchmarks.yardstick import report

FAULTS = TESTS / "checking" / "faults" / "learning"
CAUSES = {
    "r01": "reward-cycle",
    "r15": "goal-unobserved",
    "r21": "stalling-pays",
    "r23": "quitting-pays",
    "r28": "reward-never-seen",
}


def said(name: str, seed: int) -> list[str]:
    run = trained(f"{FAULTS / name}.py:make", seed=seed, check=False, against="random")
    kinds = [each.kind for each in run.diagnosis.symptoms]
    print(f"    {name}, seed {seed}: {', '.join(kinds) or 'nothing'}", flush=True)
    return kinds


def main() -> None:
    runs = [(name, seed) for name in CAUSES for seed in SEEDS]
    named = sum(CAUSES[name] in said(name, seed) for name, seed in runs)
    twins = [set(said(f"fixed/{name}", seed)) for name, seed in runs]
    report("runs whose cause is named", named, at_least=len(runs))
    causes = set(CAUSES.values())
    report("twins' runs with such a cause", sum(bool(each & causes) for each in twins), at_most=0)
    report("twins' runs with another symptom", sum(bool(each - causes) for each in twins))


if __name__ == "__main__":
    main()
