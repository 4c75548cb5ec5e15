"""Where flows come from: fixed, Poisson, MMPP and scheduled arrivals."""

import math

from simhitch.sims.routing.inputs.schedule import EVERY_INGRESS
from simhitch.sims.routing.kernel.chance import bits, normal, pick, uniform
from simhitch.sims.routing.kernel.flows import become_ready
from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.scenario import Demand, Scenario
from simhitch.sims.routing.kernel.state import NONE, UNDER_WAY, World, set_timer
from simhitch.sims.routing.kernel.timers import ARRIVAL, CHANGE

_MS_PER_SECOND = 1000
_LONGEST_DURATION = 1e30  # a Pareto size with a small shape can overflow


@jit
def start_arrivals(scenario: Scenario, world: World) -> None:
    """Every ingress has its first flow at time 0, before any row of the schedule applies."""
    demand = scenario.demand
    for place, source in enumerate(world.sources):
        source.stream = bits(world.episode)
        source.phase = pick(source, 2) if demand.random_first_phase else 0
        source.mean_gap = demand.phases[source.phase].mean_gap
        set_timer(world, 0.0, ARRIVAL, place, 0.0)
    _await_change(demand, world, 0)


@jit
def arrive(scenario: Scenario, world: World, place: int) -> None:
    source = world.sources[place]
    _switch_phases(scenario, source, world.episode.now)
    source.silent = source.mean_gap == math.inf
    if not source.silent:
        slot = _take_slot(world)
        _draw_flow(scenario, source, world.flows[slot], scenario.demand.ingress[place])
        _await_arrival(scenario.demand, world, place)
        become_ready(world, slot)


@jit
def apply_change(scenario: Scenario, world: World, row: int) -> None:
    demand = scenario.demand
    change = demand.schedule[row]
    if change.node == EVERY_INGRESS:
        for place in range(len(world.sources)):
            _set_mean_gap(demand, world, place, change.mean_gap)
    elif scenario.sites[change.node].source != NONE:
        _set_mean_gap(demand, world, scenario.sites[change.node].source, change.mean_gap)
    if not math.isnan(change.capacity):
        node = world.nodes[change.node]
        node.capacity = change.capacity
        if not scenario.defects.shows_old_capacity:
            node.shown_capacity = change.capacity
    _await_change(demand, world, row + 1)


@jit
def _await_change(demand: Demand, world: World, row: int) -> None:
    if row < len(demand.schedule):
        set_timer(world, max(world.episode.now, demand.schedule[row].time), CHANGE, row, 0.0)


@jit
def _set_mean_gap(demand: Demand, world: World, place: int, mean_gap: float) -> None:
    source = world.sources[place]
    source.mean_gap = mean_gap
    if source.silent and mean_gap < math.inf:
        source.silent = False
        _await_arrival(demand, world, place)


@jit
def _await_arrival(demand: Demand, world: World, place: int) -> None:
    source = world.sources[place]
    gap = source.mean_gap if demand.fixed_gaps else -source.mean_gap * math.log(uniform(source))
    set_timer(world, world.episode.now + gap, ARRIVAL, place, 0.0)


@jit
def _switch_phases(scenario: Scenario, source: Record, now: float) -> None:
    """Catches up with an MMPP's switches, which matter only when a gap is drawn."""
    demand = scenario.demand
    while (source.periods + 1) * demand.period <= min(now, scenario.episode_length):
        source.periods += 1
        if uniform(source) < demand.phases[source.phase].switch_chance:
            source.phase = 1 - source.phase
            source.mean_gap = demand.phases[source.phase].mean_gap


@jit
def _take_slot(world: World) -> int:
    episode = world.episode
    slot: int = episode.first_vacant
    if slot == NONE:
        slot = episode.slots_used
        episode.slots_used += 1
    else:
        episode.first_vacant = world.flows[slot].next
    world.flows[slot].number = episode.generated
    episode.generated += 1
    return slot


@jit
def _draw_flow(scenario: Scenario, source: Record, flow: Record, node: int) -> None:
    demand = scenario.demand
    flow.stream = bits(source)
    flow.rate = 0.0
    while flow.rate <= 0:
        flow.rate = normal(flow, demand.rate_mean, demand.rate_stdev)
    size = demand.size_shape if demand.fixed_size else uniform(flow) ** (-1 / demand.size_shape)
    flow.duration = min(size / flow.rate * _MS_PER_SECOND, _LONGEST_DURATION)
    flow.chain = pick(flow, len(scenario.chains))
    flow.length = scenario.chains[flow.chain, 0]
    flow.exit = pick(flow, len(demand.egress))
    flow.egress = demand.egress[flow.exit]
    flow.ttl = flow.first_ttl = demand.ttls[pick(flow, len(demand.ttls))]
    flow.fate, flow.node, flow.decider = UNDER_WAY, node, NONE
    flow.position, flow.delay, flow.flagged, flow.reward = 0, 0.0, False, 0.0
