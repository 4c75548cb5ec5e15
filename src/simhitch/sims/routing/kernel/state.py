"""All that changes during an episode, as structured arrays with one row for each world."""

from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.kernel.jit import Record, expanded, jit
from simhitch.sims.routing.kernel.timers import TIMER, push

NONE = -1

DROP_REASONS = ("ttl", "decision", "link_cap", "node_cap")
TTL, DECISION, LINK_CAP, NODE_CAP = range(len(DROP_REASONS))
VACANT, UNDER_WAY, SUCCEEDED, DROPPED = range(4)

# Places in arrays are unsigned, which spares Numba the test for a negative index. Beware a sum of
# two unsigned numbers: where it meets a signed one from another branch, Numba makes both floats.
_FLOW = np.dtype(
    [
        ("fate", "i4"),
        ("number", "i8"),  # from 0, in order of arrival
        ("next", "i4"),  # the next slot in the list that it is on: ready, ended or vacant
        ("stream", "u8"),  # of its processing delays
        ("rate", "f8"),
        ("duration", "f8"),  # how long its tail takes to pass
        ("chain", "u4"),
        ("length", "u4"),
        ("exit", "u4"),  # which of the egress nodes is its own
        ("egress", "u4"),
        ("first_ttl", "f8"),
        ("ttl", "f8"),
        ("delay", "f8"),
        ("node", "u4"),  # on a link, the node that it left
        ("position", "u4"),  # functions completed
        ("processing", "f8"),  # the delay of the function that has admitted it
        ("port", "u4"),  # of its latest move
        ("hop", "u4"),
        ("flagged", "?"),  # whether it has set out, finished, on a link to its egress
        ("decider", "i4"),  # the node that last acted on it
        ("reward", "f8"),  # not yet reported, like every `reward` below
    ]
)
_NODE = np.dtype(
    [
        ("capacity", "f8"),
        ("shown_capacity", "f8"),
        ("load", "f8"),
        ("work", "f8"),  # adding load x now gives the load summed over time
        ("drops", "i8", (len(DROP_REASONS),)),
        ("has_acted", "?"),
        ("reward", "f8"),
    ]
)
_LINK = np.dtype([("load", "f8"), ("work", "f8")])
_INSTANCE = np.dtype(
    [
        ("users", "u4"),
        ("created", "f8"),
        ("last_active", "f8"),
        ("busy_since", "i8"),  # the decision that brought its first user
    ]
)
_SOURCE = np.dtype(
    [
        ("stream", "u8"),
        ("phase", "u4"),
        ("periods", "i8"),  # that have passed, and had their chance to switch the phase
        ("mean_gap", "f8"),
        ("silent", "?"),
    ]
)
_EPISODE = np.dtype(
    [
        ("now", "f8"),
        ("stream", "u8"),
        ("paused", "?"),  # at a decision, or at the end
        ("over", "?"),
        ("timers", "u4"),
        ("timers_set", "i8"),
        ("first_ready", "i4"),
        ("last_ready", "u4"),
        ("first_ended", "i4"),
        ("ended", "i4"),  # flows whose end is not yet reported
        ("first_vacant", "i4"),
        ("slots_used", "u4"),
        ("deciding", "u4"),  # the slot of the flow that awaits a decision, or had the last one
        ("decisions", "i8"),
        ("decided_at", "f8"),
        ("acted_on", "i4"),  # the slot of the flow whose reward coord-sim has yet to read
        ("was_admitted", "?"),
        ("earlier_position", "u4"),
        ("earlier_delay", "f8"),
        ("reward", "f8"),
        ("generated", "i8"),
        ("succeeded", "i8"),
        ("total_delay", "f8"),
        ("drops", "i8", (len(DROP_REASONS),)),
    ]
)
_FIRST_SLOTS = 32


class World(NamedTuple):
    """One world; or all of them, when each member has one more axis in front."""

    episode: Record
    flows: Array
    """Slots, each used again once its flow's end is reported."""
    timers: Array
    nodes: Array
    links: Array
    instances: Array
    """By node and function."""
    sources: Array
    """The arrival process of each ingress."""


def empty_world(network: Network, functions: int) -> World:
    """A batch of one world, as it is before an episode begins."""
    nodes, sources = len(network.nodes), len(network.ingress)
    world = World(
        np.zeros(1, _EPISODE),
        np.zeros((1, _FIRST_SLOTS + sources), _FLOW),
        np.zeros((1, 2 * (_FIRST_SLOTS + sources)), TIMER),
        np.zeros((1, nodes), _NODE),
        np.zeros((1, len(network.links)), _LINK),
        np.zeros((1, nodes, functions), _INSTANCE),
        np.zeros((1, sources), _SOURCE),
    )
    world.episode[["first_ready", "first_ended", "first_vacant", "acted_on"]] = NONE
    world.nodes["capacity"] = world.nodes["shown_capacity"] = [n.capacity for n in network.nodes]
    world.instances["last_active"] = -np.inf
    return world


def repeated(empty: World, worlds: int) -> World:
    return World._make(np.repeat(each, worlds, axis=0) for each in empty)


def clear(batch: World, empty: World, worlds: Array, seeds: Array) -> None:
    """The episode counts its flows and timers, so what is left of those does no harm."""
    for name in ("episode", "nodes", "links", "instances", "sources"):
        getattr(batch, name)[worlds] = getattr(empty, name)
    batch.episode["stream"][worlds] = seeds


def enlarged(batch: World) -> World:
    """With twice the room for flows and timers."""
    flows, timers = (np.hstack([each, np.zeros_like(each)]) for each in (batch.flows, batch.timers))
    return batch._replace(flows=flows, timers=timers)


@jit
def has_room(world: World) -> bool:
    """For any one event and then an action. A schedule's row can wake every ingress."""
    episode = world.episode
    has_slot = episode.first_vacant != NONE or episode.slots_used < len(world.flows)
    return bool(has_slot and episode.timers + len(world.sources) + 3 <= len(world.timers))


@expanded
def select(batch: World, index: int) -> World:
    return World(
        batch.episode[index],
        batch.flows[index],
        batch.timers[index],
        batch.nodes[index],
        batch.links[index],
        batch.instances[index],
        batch.sources[index],
    )


@jit
def set_timer(world: World, time: float, event: int, subject: int, rate: float) -> None:
    episode = world.episode
    push(world.timers, episode.timers, time, episode.timers_set, event, subject, rate)
    episode.timers += 1
    episode.timers_set += 1
