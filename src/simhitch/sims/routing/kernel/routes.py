"""coord-sim's routes, which favour capacity over delay, so that a neighbour may take a detour."""

import math
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.kernel.jit import entry_point
from simhitch.sims.routing.kernel.timers import TIMER, push, remove_first

_PORT = np.dtype(
    [
        ("node", "u4"),
        ("neighbour", "u4"),
        ("link", "u4"),  # the direct one, like its capacity, delay and weight
        ("capacity", "f8"),
        ("delay", "f8"),
        ("weight", "f8"),
        ("distance", "f8"),  # the delay along the route
        ("first_hop", "u4"),
        ("last_hop", "u4"),
    ]
)
_LABEL = np.dtype([("weight", "f8"), ("distance", "f8"), ("port", "i8"), ("settled", "?")])


class Routes(NamedTuple):
    ports: Array
    """One for each neighbour of each node, in the order of that node's actions."""
    first_port: Array
    """By node, with one more entry for the end."""
    hops: Array
    """The ports that each port's route takes, end to end."""
    distance_to_exit: Array
    """By node and egress."""
    action_to_exit: Array
    diameter: float


def find_routes(network: Network) -> Routes:
    ports = np.array(
        [
            (node, neighbour, edge["link"], edge["capacity"], edge["delay"], _weight(edge), 0, 0, 0)
            for node, edges in network.graph.adjacency()
            for neighbour, edge in edges.items()
        ],
        _PORT,
    )
    first_port = np.searchsorted(ports["node"], np.arange(len(network.nodes) + 1)).astype(np.uint32)
    labels, heap = np.zeros(len(network.nodes), _LABEL), np.zeros(len(ports) + 1, TIMER)
    first_hops = np.zeros(len(network.nodes), np.int64)
    distance_to_exit = np.zeros((len(network.nodes), len(network.egress)))
    action_to_exit = np.zeros(distance_to_exit.shape, np.int32)
    egress = np.array(network.egress)
    hops: list[int] = []
    diameter = 0.0
    for source in range(len(network.nodes)):
        _search(source, ports, first_port, labels, first_hops, heap)
        for port in ports[first_port[source] : first_port[source + 1]]:
            port["distance"], port["first_hop"] = labels["distance"][port["neighbour"]], len(hops)
            hops += _route(port["neighbour"], ports, labels)
            port["last_hop"] = len(hops) - 1
        distance_to_exit[source] = labels["distance"][egress]
        action_to_exit[source] = first_hops[egress]
        diameter = max(diameter, labels["distance"].max())
    return Routes(
        ports, first_port, np.array(hops, np.uint32), distance_to_exit, action_to_exit, diameter
    )


def _weight(edge: dict[str, float]) -> float:
    if edge["capacity"] == 0:
        return math.inf
    return 1 / (edge["capacity"] + 1 / edge["delay"]) if edge["delay"] else 0.0


def _route(node: int, ports: Array, labels: Array) -> list[int]:
    backwards = []
    while (port := int(labels["port"][node])) >= 0:
        backwards.append(port)
        node = ports["node"][port]
    return backwards[::-1]


@entry_point
def _search(
    source: int, ports: Array, first_port: Array, labels: Array, actions: Array, heap: Array
) -> None:
    """Dijkstra's algorithm. Of equally light nodes it settles the one that was queued first."""
    for node, label in enumerate(labels):
        label.weight, label.distance, label.port, label.settled = 0.0, 0.0, -1, False
        actions[node] = 0
    push(heap, 0, 0.0, 0, 0, source, 0.0)
    size = queued = 1
    while size:
        node = heap[0].subject
        remove_first(heap, size)
        size -= 1
        here = labels[node]
        if here.settled:
            continue
        here.settled = True
        for place in range(first_port[node], first_port[node + 1]):
            port = ports[place]
            there, weight = labels[port.neighbour], here.weight + port.weight
            if not there.settled and (there.port < 0 or weight < there.weight):
                there.weight, there.distance, there.port = weight, here.distance + port.delay, place
                actions[port.neighbour] = actions[node] or place - first_port[source] + 1
                push(heap, size, weight, queued, 0, port.neighbour, 0.0)
                size += 1
                queued += 1
