"""What a node knows when it decides about a flow: 4 x degree + 4 numbers, as in coord-sim."""

import math

from simhitch.contract import Array, Real
from simhitch.sims.routing.kernel.capacity import exists, room
from simhitch.sims.routing.kernel.flows import next_function
from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import NONE, World

_ABSENT = -1.0
_LEAST = -1e30  # a hopeless flow's slack stays finite in float32


def observed_fields(scenario: Scenario) -> dict[str, Real]:
    """In the order that `observe` writes them. Each is already on a learner's scale."""

    def ratio(low: float, *shape: int) -> Real:
        return Real(low, 1, shape=shape, typical=0, scale=1)

    degree, unbounded = scenario.degree, scenario.defects.leaves_bounds
    return {
        "progress": ratio(0),
        "ttl": ratio(0),
        "instance": ratio(-1, degree + 1),
        "node_room": ratio(-1, degree + 1),
        "link_room": ratio(-1, degree),
        "slack": ratio(-math.inf if unbounded else -1, degree),
    }


@jit
def observe(
    scenario: Scenario, world: World, flow: Record, node: int, out: Array, allowed: Array
) -> None:
    """Writes the observation of `flow` at `node`, and which actions have a target there."""
    routes, degree = scenario.routes, scenario.degree
    instance, node_room, link_room, slack = 2, degree + 3, 2 * degree + 3, 3 * degree + 3
    function = next_function(scenario, flow)
    least = _LEAST if scenario.defects.leaves_bounds else -1.0
    ports = routes.ports[routes.first_port[node] : routes.first_port[node + 1]]
    largest_link = scenario.sites[node].largest_link

    out[0] = flow.position / flow.length
    out[1] = max(flow.ttl, 0.0) / flow.first_ttl
    out[instance], out[node_room] = _hosting(scenario, world, node, function, flow.rate)
    allowed[0] = True
    for action in range(1, degree + 1):
        allowed[action] = action <= len(ports)
        if action > len(ports):
            out[instance + action] = out[node_room + action] = _ABSENT
            out[link_room + action] = out[slack + action] = _ABSENT
            continue
        port = ports[action - 1]
        out[instance + action], out[node_room + action] = _hosting(
            scenario, world, port.neighbour, function, flow.rate
        )
        left = room(port.capacity, world.links[port.link].load, flow.rate)
        out[link_room + action] = _share(left, largest_link)
        spare = flow.ttl - port.distance - routes.distance_to_exit[port.neighbour, flow.exit]
        out[slack + action] = max(spare / flow.ttl, least) if flow.ttl > 0 else -1.0


@jit
def _hosting(
    scenario: Scenario, world: World, place: int, function: int, rate: float
) -> tuple[bool, float]:
    """Whether a node has an instance of the function, and the room that it would have left."""
    node, needed = world.nodes[place], function != NONE
    has_instance = needed & exists(scenario, world.episode, world.instances[place, function])
    left = room(node.shown_capacity, node.load, rate * needed)
    return has_instance, _share(left, scenario.largest_node)


@jit
def _share(part: float, whole: float) -> float:
    return min(max(part / (whole or 1.0), -1.0), 1.0)
