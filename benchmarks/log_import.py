"""The peak memory and CPU time of importing a 45 MB log, in several shapes."""

import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

BYTES = 45_000_000
SHAPES = {
    # name: observed columns, the spelling of a time (None for a count), delimiter, decimal mark
    "historian": (3, "%Y-%m-%d %H:%M:%S", ",", "."),
    "spreadsheet": (3, "%d.%m.%Y %H:%M", ";", ","),
    "narrow": (1, None, ",", "."),
    "wide": (40, "%Y-%m-%d %H:%M:%S", ",", "."),
}


def write(folder: Path, width: int, spelling: str | None, delimiter: str, mark: str) -> int:
    names = [f"x{index}" for index in range(width)]
    fields = "".join(f"{name} = {{ low = 0, high = 1 }}\n" for name in names)
    task = f'reward = "-x0"\n[observation]\n{fields}[action]\nu = {{ low = 0, high = 1 }}\n'
    (folder / "task.toml").write_text(task)
    random, first, rows = Random(0).random, datetime(2024, 1, 1), 0
    with (folder / "log.csv").open("w") as file:
        size = file.write(delimiter.join(["time", *names, "u"]) + "\n")
        while size < BYTES:
            time = format(first + timedelta(minutes=rows), spelling) if spelling else str(rows)
            cells = [f"{random():.4f}".replace(".", mark) for _ in range(width + 1)]
            size += file.write(delimiter.join([time, *cells]) + "\n")
            rows += 1
    return rows


def main() -> None:
    command = [sys.executable, "-m", "simhitch", "export", "log.csv", "--source", "task.toml"]
    for name in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            rows = write(Path(folder), *SHAPES[name])
            child = subprocess.Popen(
                [*command, "--out", "data"], cwd=folder, stdout=subprocess.PIPE
            )
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{name}: the import failed")
        peak, seconds = usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime
        print(f"{name}: {rows:,} rows, {peak:.0f} MB at the peak, {seconds:.1f} CPU-seconds")


if __name__ == "__main__":
    main()
