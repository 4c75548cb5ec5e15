"""The service file: chains of functions, and how long each function takes."""

import reprlib
from dataclasses import dataclass
from typing import NamedTuple

from simhitch.contract import InputError, unknown
from simhitch.sims.routing.inputs.reading import Section, Settings

MOST_FUNCTIONS = 1_000
MOST_CHAINS = 1_000
LONGEST_CHAIN = 1_000


class Function(NamedTuple):
    """Named as in the file, with coord-sim's defaults."""

    processing_delay_mean: float = 1.0
    processing_delay_stdev: float = 1.0
    startup_delay: float = 0.0


@dataclass(frozen=True)
class Service:
    functions: list[Function]
    chains: list[list[int]]
    """Each chain's functions, as places in `functions`."""


def read_service(given: Settings) -> Service:
    file = Section.read("service", given)
    functions = _listing(file, "sf_list", MOST_FUNCTIONS)
    chains = _listing(file, "sfc_list", MOST_CHAINS)
    places = {name: place for place, name in enumerate(functions.entries)}
    return Service(
        [_function(functions.section(name, {})) for name in functions.entries],
        [_chain(chains, name, places) for name in chains.entries],
    )


def _listing(file: Section, key: str, most: int) -> Section:
    listing = file.section(key)
    if not 1 <= len(listing.entries) <= most:
        raise InputError(
            f"{file.place(key)} has {len(listing.entries):,} entries, but needs 1 to {most:,}"
        )
    return listing


def _function(section: Section) -> Function:
    section.refuse_typos(Function._fields)
    return Function(*(section.number(*each) for each in Function._field_defaults.items()))


def _chain(chains: Section, name: str, places: dict[str, int]) -> list[int]:
    steps = chains.list(name)
    if len(steps) > LONGEST_CHAIN:
        raise InputError(f"{chains.place(name)} is over the limit of {LONGEST_CHAIN:,} functions")
    for step in steps:
        text = str(step) if isinstance(step, str | int | float) else reprlib.repr(step)
        if text not in places:
            raise InputError(f"{chains.place(name)}: {unknown('sf_list entry', text, places)}")
    return [places[str(step)] for step in steps]
