"""The traffic file, which coord-sim calls the simulator configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simhitch.contract import InputError, unknown
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.inputs.reading import Section, Settings, number, positive
from simhitch.sims.routing.inputs.schedule import Change, read_schedule

_KEYS = (
    "deterministic",
    "deterministic_arrival",
    "deterministic_size",
    "flow_dr_mean",
    "flow_dr_stdev",
    "flow_size_shape",
    "init_state",
    "inter_arrival_mean",
    "rand_init_state",
    "run_duration",
    "states",
    "trace_path",
    "ttl_choices",
    "use_states",
    "vnf_timeout",
)


class Phase(NamedTuple):
    """A state of the arrival process."""

    mean_gap: float
    switch_chance: float = 0.0


@dataclass(frozen=True)
class Traffic:
    place: str
    phases: list[Phase]
    """One, or an MMPP's two with its initial state first."""
    random_first_phase: bool
    period: float
    """The time between an MMPP's chances to switch."""
    schedule: list[Change]
    fixed_gaps: bool
    rate_mean: float
    rate_stdev: float
    fixed_size: bool
    size_shape: float
    ttls: list[float]
    instance_timeout: float


def read_traffic(given: Settings, network: Network) -> Traffic:
    file = Section.read("traffic", given)
    file.refuse_typos(_KEYS)
    is_mmpp = file.flag("use_states", False)
    deterministic = file.flag("deterministic") if "deterministic" in file else None
    schedule = []
    if "trace_path" in file:
        if is_mmpp:
            raise InputError(f"{file.place('trace_path')} cannot be combined with use_states")
        schedule = read_schedule(_schedule_path(file, given), network)
    return Traffic(
        place=file.place(""),
        phases=_mmpp(file) if is_mmpp else [Phase(file.positive("inter_arrival_mean"))],
        random_first_phase=is_mmpp and file.flag("rand_init_state", False),
        period=file.positive("run_duration") if is_mmpp else float("inf"),
        schedule=schedule,
        fixed_gaps=file.flag("deterministic_arrival", deterministic),
        rate_mean=file.positive("flow_dr_mean"),
        rate_stdev=file.number("flow_dr_stdev"),
        fixed_size=file.flag("deterministic_size", deterministic),
        size_shape=file.positive("flow_size_shape"),
        ttls=[positive(file.place("ttl_choices"), each) for each in file.list("ttl_choices")],
        instance_timeout=file.number("vnf_timeout", 100),
    )


def _mmpp(file: Section) -> list[Phase]:
    states = file.section("states")
    names = list(states.entries)
    if len(names) != 2:
        raise InputError(f"{file.place('states')} must hold two states, not {len(names)}")
    if not file.flag("rand_init_state", False):
        first = file.get("init_state")
        if isinstance(first, list | dict) or str(first) not in names:
            name = "a list" if isinstance(first, list | dict) else first
            raise InputError(f"{file.place('init_state')}: {unknown('state', name, names)}")
        names.sort(key=lambda name: name != str(first))
    return [
        Phase(
            state.positive("inter_arr_mean"),
            number(state.place("switch_p"), state.get("switch_p"), most=1),
        )
        for state in map(states.section, names)
    ]


def _schedule_path(file: Section, given: Settings) -> Path:
    """coord-sim looks in the working directory, which is usually a folder above the YAML file."""
    name = file.get("trace_path")
    if not isinstance(name, str | Path):
        raise InputError(f"{file.place('trace_path')} must be the path of a CSV file")
    above = () if isinstance(given, Mapping) else Path(given).expanduser().resolve().parents
    for folder in (Path(), *above):
        if (path := folder / Path(name).expanduser()).is_file():
            return path
    raise InputError(
        f"{file.place('trace_path')}: there is no file {name} in the working directory,"
        " beside the traffic file or in a folder above it"
    )
