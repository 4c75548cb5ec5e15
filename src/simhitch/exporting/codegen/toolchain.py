"""Runs an export's self-test with whatever compiler this machine has."""

import shutil
import subprocess
from pathlib import Path

from simhitch.contract import SimhitchError
from simhitch.exporting.agreement import TOLERANCE
from simhitch.exporting.codegen.vectors import Vectors


class NotBuilt(Exception):
    """There is no compiler, or none that works. The sources are still worth having."""


def find(what: str, *programs: str) -> str:
    for program in programs:
        if found := shutil.which(program):
            return found
    raise NotBuilt(f"found no {what} ({', '.join(programs)})")


def build(folder: Path, *command: str) -> None:
    done = _run(folder, *command)
    if done.returncode:
        raise NotBuilt(f"{Path(command[0]).name} failed: {_first_complaint(done)}")


def self_test(folder: Path, vectors: Vectors, *command: str) -> str:
    """Runs a program that prints the largest difference, and says how it went."""
    done = _run(folder, *command)
    if done.returncode:
        raise SimhitchError(
            f"the code fails its self-test, so nothing was written: {_first_complaint(done)}"
        )
    origin = f"{vectors.real_steps} from real episodes" if vectors.real_steps else "none real"
    return (
        f"Self-test passed on {vectors.steps} steps ({origin}). The largest difference is"
        f" {float(done.stdout.split()[-1]):.1g} of an action's range; {TOLERANCE:g} is allowed."
    )


def _run(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def _first_complaint(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stderr + done.stdout).splitlines() or [f"exit status {done.returncode}"]
    return next((each for each in lines if "error" in each.lower()), lines[0])
