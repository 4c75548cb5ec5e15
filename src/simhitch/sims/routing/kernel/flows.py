"""The life of a flow: it is processed, held or moved, until it succeeds or is dropped."""

from simhitch.sims.routing.kernel import rewards
from simhitch.sims.routing.kernel.capacity import exists, load_link, occupy, room
from simhitch.sims.routing.kernel.chance import normal
from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import (
    DECISION,
    DROPPED,
    LINK_CAP,
    NODE_CAP,
    NONE,
    SUCCEEDED,
    TTL,
    World,
    set_timer,
)
from simhitch.sims.routing.kernel.timers import (
    HELD,
    HOPPED,
    LEFT_LINK,
    LEFT_NODE,
    PROCESSED,
    STARTED,
)

_HOLD = 1.0


@jit
def next_function(scenario: Scenario, flow: Record) -> int:
    """NONE for a finished flow."""
    if flow.position == flow.length:
        return NONE
    function: int = scenario.chains[flow.chain, 1 + flow.position]
    return function


@jit
def become_ready(world: World, slot: int) -> None:
    """Joins the queue for a decision."""
    episode = world.episode
    world.flows[slot].next = NONE
    if episode.first_ready == NONE:
        episode.first_ready = slot
    else:
        world.flows[episode.last_ready].next = slot
    episode.last_ready = slot


@jit
def act(scenario: Scenario, world: World, action: int) -> None:
    """Applies the immediate effects of an action to the flow that awaits it."""
    episode, routes = world.episode, scenario.routes
    slot = episode.deciding
    flow = world.flows[slot]
    flow.decider = flow.node
    world.nodes[flow.node].has_acted = True
    episode.acted_on, episode.was_admitted = slot, False
    episode.earlier_position, episode.earlier_delay = flow.position, flow.delay
    episode.decisions += 1

    port = routes.first_port[flow.node] + action - 1
    if port >= routes.first_port[flow.node + 1]:
        _drop(scenario, world, slot, DECISION)
    elif action > 0 and routes.ports[port].neighbour != flow.node:
        _move(scenario, world, slot, port)
    elif flow.position < flow.length:
        _process(scenario, world, slot)
    else:
        set_timer(world, episode.now + _HOLD, HELD, slot, 0.0)
    episode.decided_at = episode.now


@jit
def end_startup(world: World, slot: int) -> None:
    set_timer(world, world.episode.now + world.flows[slot].processing, PROCESSED, slot, 0.0)


@jit
def end_processing(scenario: Scenario, world: World, slot: int) -> None:
    flow = world.flows[slot]
    instance = flow.node * len(scenario.functions) + next_function(scenario, flow)
    set_timer(world, world.episode.now + flow.duration, LEFT_NODE, instance, flow.rate)
    flow.position += 1
    _go_on(scenario, world, slot)


@jit
def end_hold(scenario: Scenario, world: World, slot: int) -> None:
    flow = world.flows[slot]
    _charge(flow, _HOLD)
    if flow.ttl <= 0:
        _drop(scenario, world, slot, TTL)
    else:
        _go_on(scenario, world, slot)


@jit
def end_hop(scenario: Scenario, world: World, slot: int) -> None:
    routes, flow = scenario.routes, world.flows[slot]
    move, hop = routes.ports[flow.port], routes.ports[routes.hops[flow.hop]]
    flow.node = hop.neighbour
    if flow.hop < move.last_hop:
        flow.hop += 1
        _begin_hop(scenario, world, slot)
    else:
        _charge(flow, move.distance)
        _go_on(scenario, world, slot)
    set_timer(world, world.episode.now + flow.duration, LEFT_LINK, hop.link, flow.rate)


@jit
def _process(scenario: Scenario, world: World, slot: int) -> None:
    episode, flow, defects = world.episode, world.flows[slot], scenario.defects
    function = next_function(scenario, flow)
    times, node = scenario.functions[function], world.nodes[flow.node]
    instance = world.instances[flow.node, function]
    if not exists(scenario, episode, instance):
        instance.created = instance.last_active = episode.now
    episode.decided_at = episode.now
    if not exists(scenario, episode, instance):  # it had expired, unseen since the last action
        _drop(scenario, world, slot, NODE_CAP)
        return

    flow.processing = abs(normal(flow, times.processing_delay_mean, times.processing_delay_stdev))
    if flow.ttl <= flow.processing:
        _drop(scenario, world, slot, TTL)
        return
    _charge(flow, flow.processing)
    is_full = room(node.capacity, node.load, flow.rate) < 0
    if is_full or (defects.drops_instant_processing and flow.processing == 0):
        _drop(scenario, world, slot, NODE_CAP)
        return

    wait = instance.created + times.startup_delay - episode.now
    if flow.ttl <= wait:
        if defects.leaks_capacity:
            occupy(world, flow.node, function, flow.rate)
        _drop(scenario, world, slot, TTL)
        return
    occupy(world, flow.node, function, flow.rate)
    episode.was_admitted = True
    rewards.earn(scenario, world, flow, rewards.WHOLE_CHAIN / flow.length)
    if wait > 0:
        _charge(flow, wait)
        set_timer(world, episode.now + wait, STARTED, slot, 0.0)
    else:
        end_startup(world, slot)


@jit
def _move(scenario: Scenario, world: World, slot: int, port: int) -> None:
    flow, move = world.flows[slot], scenario.routes.ports[port]
    if flow.ttl <= move.distance:
        _drop(scenario, world, slot, TTL)
    else:
        flow.port, flow.hop = port, move.first_hop
        _begin_hop(scenario, world, slot)


@jit
def _begin_hop(scenario: Scenario, world: World, slot: int) -> None:
    flow = world.flows[slot]
    hop = scenario.routes.ports[scenario.routes.hops[flow.hop]]
    if room(hop.capacity, world.links[hop.link].load, flow.rate) < 0:
        _drop(scenario, world, slot, LINK_CAP)
        return
    load_link(world, hop.link, flow.rate)
    is_last_leg = flow.position == flow.length and hop.neighbour == flow.egress
    if is_last_leg and scenario.defects.succeeds_in_passing:
        flow.flagged = True
    set_timer(world, world.episode.now + hop.delay, HOPPED, slot, 0.0)


@jit
def _charge(flow: Record, delay: float) -> None:
    flow.ttl -= delay
    flow.delay += delay


@jit
def _go_on(scenario: Scenario, world: World, slot: int) -> None:
    flow = world.flows[slot]
    if flow.flagged or (flow.position == flow.length and flow.node == flow.egress):
        world.episode.succeeded += 1
        world.episode.total_delay += flow.delay
        _end(scenario, world, slot, SUCCEEDED, rewards.SUCCESS)
    else:
        become_ready(world, slot)


@jit
def _drop(scenario: Scenario, world: World, slot: int, reason: int) -> None:
    world.episode.drops[reason] += 1
    world.nodes[world.flows[slot].node].drops[reason] += 1
    _end(scenario, world, slot, DROPPED, rewards.DROP)


@jit
def _end(scenario: Scenario, world: World, slot: int, fate: int, reward: float) -> None:
    flow = world.flows[slot]
    rewards.earn(scenario, world, flow, reward)
    flow.fate, flow.next = fate, world.episode.first_ended
    world.episode.first_ended = slot
    world.episode.ended += 1
