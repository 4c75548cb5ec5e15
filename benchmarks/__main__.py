"""`python -m benchmarks [NAME...]` runs them all, or those whose names hold a NAME.

Each gets a process of its own, on one thread, and with no network but loopback if it starts Ray.
"""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
LOOPBACK = FOLDER.parent / ".ci" / "loopback"


def main(wanted: list[str]) -> int:
    names = sorted(each.stem for each in FOLDER.glob("[a-z]*_*.py"))
    chosen = [name for name in names if not wanted or any(each in name for each in wanted)]
    if not chosen:
        sys.exit(f"no such benchmark; choose from {', '.join(names)}")
    failures = 0
    for name in chosen:
        print(f"\n## {name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        command = [str(LOOPBACK), *command] if "rllib" in name else command
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        failures += subprocess.run(command, cwd=FOLDER.parent, env=environment).returncode != 0
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
