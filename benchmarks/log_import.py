"""The peak memory of importing a 45 MB log, in several shapes."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

import simhitch
from benchmarks.yardstick import peak_megabytes, report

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


def imported(folder: Path) -> None:
    simhitch.export(folder / "log.csv", folder / "data", source=folder / "task.toml")


def main() -> None:
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = write(Path(folder), *shape)
            peak = peak_megabytes(imported, Path(folder)) * 2**20 / 1e6
        report(f"{name}, {rows:,} rows: peak MB", peak, at_most=400)


if __name__ == "__main__":
    main()
