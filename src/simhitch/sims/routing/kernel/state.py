"""All that changes during an episode, as structured arrays with one row for each world."""

from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.kernel.jit import Record, inlined, jit
from simhitch.sims.routing.kernel.timers import TIMER, push

NONE = -1

DROP_REASONS = ("ttl", "decision", "link_cap", "node_cap")
TTL, DECISION, LINK_CAP, NODE_CAP = range(len(DROP_REASONS))
VACANT, UNDER_WAY, SUCCEEDED, DROPPED = range(4)

_FLOW = np.dtype(
    [
        ("fate", "i8"),
        ("number", "i8"),  # from 0, in order of arrival
        ("next", "i8"),  # the next slot in the list that it is on: ready, ended or vacant
        ("stream", "u8"),  # of its processing delays
        ("rate", "f8"),
        ("duration", "f8"),  # how long its tail takes to pass
        ("chain", "i8"),
        ("length", "i8"),
        ("exit", "i8"),  # which of the egress nodes is its own
        ("egress", "i8"),
        ("first_ttl", "f8"),
        ("ttl", "f8"),
        ("delay", "f8"),
        ("node", "i8"),  # on a link, the node that it left
        ("position", "i8"),  # functions completed
        ("processing", "f8"),  # the delay of the function that has admitted it
        ("port", "i8"),  # of its latest move
        ("hop", "i8"),
        ("flagged", "i8"),  # whether it has set out, finished, on a link to its egress
        ("decider", "i8"),  # the node that last acted on it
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
        ("has_acted", "i8"),
        ("reward", "f8"),
    ]
)
_LINK = np.dtype([("load", "f8"), ("work", "f8")])
_INSTANCE = np.dtype(
    [
        ("users", "i8"),
        ("created", "f8"),
        ("last_active", "f8"),
        ("busy_since", "i8"),  # the decision that brought its first user
    ]
)
_SOURCE = np.dtype(
    [
        ("stream", "u8"),
        ("phase", "i8"),
        ("periods", "i8"),  # that have passed, and had their chance to switch the phase
        ("mean_gap", "f8"),
        ("silent", "i8"),
    ]
)
_EPISODE = np.dtype(
    [
        ("now", "f8"),
        ("stream", "u8"),
        ("paused", "i8"),  # at a decision, or at the end
        ("over", "i8"),
        ("timers", "i8"),
        ("timers_set", "i8"),
        ("first_ready", "i8"),
        ("last_ready", "i8"),
        ("first_ended", "i8"),
        ("ended", "i8"),  # flows whose end is not yet reported
        ("first_vacant", "i8"),
        ("slots_used", "i8"),
        ("deciding", "i8"),  # the slot of the flow that awaits a decision, or had the last one
        ("decisions", "i8"),
        ("decided_at", "f8"),
        ("acted_on", "i8"),  # the slot of the flow whose reward coord-sim has yet to read
        ("was_admitted", "i8"),
        ("earlier_position", "i8"),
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


def allocate(worlds: int, network: Network, functions: int) -> World:
    nodes, links, sources = len(network.nodes), len(network.links), len(network.ingress)
    return World(
        np.zeros(worlds, _EPISODE),
        np.zeros((worlds, _FIRST_SLOTS + sources), _FLOW),
        np.zeros((worlds, 2 * (_FIRST_SLOTS + sources)), TIMER),
        np.zeros((worlds, nodes), _NODE),
        np.zeros((worlds, links), _LINK),
        np.zeros((worlds, nodes, functions), _INSTANCE),
        np.zeros((worlds, sources), _SOURCE),
    )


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


@inlined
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
