"""FMI 2 and 3 co-simulation, through FMPy. Each world is a process of its own."""

from pathlib import Path
from typing import Any

from simhitch.contract import Simulator
from simhitch.loading.user_code import check_count, check_options
from simhitch.sources.fmu.description import describe_fmu, read_description
from simhitch.sources.fmu.settings import Settings
from simhitch.sources.fmu.world import FmuWorld
from simhitch.sources.outside import MOST_PROCESSES, Outline, Wanted
from simhitch.stepping.worlds import Worlds

_BATCH = 4


def open_fmu(path: Path, *, worlds: int, wanted: Wanted | None = None, **options: Any) -> Simulator:
    """The options are those of `Settings`."""
    check_options(Settings, options)
    check_count("worlds", worlds, most=MOST_PROCESSES)
    description = read_description(path)
    outline = describe_fmu(description, path.stem)
    settings = Settings(**options).completed(
        description, outline, wanted.horizon if wanted else None
    )
    spec = outline.spec(wanted or Wanted(), horizon=settings.horizon, batch=_BATCH)
    return Worlds.of(lambda: FmuWorld(path, settings, outline, spec, wanted), worlds)


def outline_fmu(path: Path, **options: Any) -> Outline:
    """All that an FMU offers, by its model description."""
    check_options(Settings, options)
    Settings(**options)  # which checks their values
    return describe_fmu(read_description(path), path.stem)
