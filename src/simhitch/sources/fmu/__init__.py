"""FMI 2 and 3 co-simulation, through FMPy. Each world is a process of its own."""

from pathlib import Path
from typing import Any

from simhitch.contract import InputError, SampleTime, Simulator
from simhitch.loading.user_code import check_count, check_options
from simhitch.sources.fmu.description import (
    array_lengths,
    describe_fmu,
    is_energyplus,
    read_description,
    resize,
)
from simhitch.sources.fmu.settings import Settings
from simhitch.sources.fmu.world import FmuWorld
from simhitch.sources.outside import MOST_PROCESSES, Outline, Selection
from simhitch.stepping.worlds import Worlds

_BATCH = 4


def open_fmu(
    path: Path, *, worlds: int, selection: Selection | None = None, **options: Any
) -> Simulator:
    """The options are those of `Settings`."""
    check_options(Settings, options)
    check_count("worlds", worlds, most=MOST_PROCESSES)
    description = read_description(path)
    task = selection or Selection()
    lengths = array_lengths(description)
    chosen = {name: entry for name, entry in task.start.items() if name in lengths}
    lengths |= describe_fmu(description, path.stem).fixed("start", chosen)
    resize(description, lengths)
    _refuse_aliases(description, task)
    outline = describe_fmu(description, path.stem)
    whole_days = is_energyplus(description, path)
    settings = Settings(**options).completed(description, outline, task.horizon, whole_days)
    sample_time = SampleTime(settings.step_size or 0)
    spec = outline.spec(task, horizon=settings.horizon, batch=_BATCH, sample_time=sample_time)
    return Worlds.of(lambda: FmuWorld(path, settings, lengths, outline, spec, selection), worlds)


def outline_fmu(path: Path, **options: Any) -> Outline:
    """All that an FMU offers, by its model description."""
    check_options(Settings, options)
    Settings(**options)  # which checks their values
    return describe_fmu(read_description(path), path.stem)


def _refuse_aliases(description: Any, task: Selection) -> None:
    """One of the two values would be lost."""
    for table, entries in (("action", task.action), ("start", task.start)):
        names: dict[tuple[str, int], str] = {}
        for each in (each for each in description.modelVariables if each.name in entries):
            if (
                first := names.setdefault((each.type, each.valueReference), each.name)
            ) != each.name:
                raise InputError(f"[{table}] {first} and {each.name} are one variable; keep one")
