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
def observe(scenario: Scenario, world: World, flow: Record, node: int, out: Array) -> None:
    routes, degree = scenario.routes, scenario.degree
    instance, node_room, link_room, slack = 2, degree + 3, 2 * degree + 4, 3 * degree + 4
    function = next_function(scenario, flow)
    need = 0.0 if function == NONE else flow.rate
    least = _LEAST if scenario.defects.leaves_bounds else -1.0
    first_port = routes.first_port[node]

    out[0] = flow.position / flow.length
    out[1] = max(flow.ttl, 0.0) / flow.first_ttl
    for place in range(instance, len(out)):
        out[place] = _ABSENT
    for action in range(routes.first_port[node + 1] - first_port + 1):
        target = node if action == 0 else routes.ports[first_port + action - 1].neighbour
        out[instance + action] = function != NONE and exists(
            scenario, world.episode, world.instances[target, function]
        )
        left = room(world.nodes[target].shown_capacity, world.nodes[target].load, need)
        out[node_room + action] = _share(left, scenario.largest_node)
    for place, port in enumerate(routes.ports[first_port : routes.first_port[node + 1]]):
        left = room(port.capacity, world.links[port.link].load, flow.rate)
        out[link_room + place] = _share(left, scenario.sites[node].largest_link)
        spare = flow.ttl - port.distance - routes.distance_to_exit[port.neighbour, flow.exit]
        out[slack + place] = max(spare / flow.ttl, least) if flow.ttl > 0 else -1.0


@jit
def _share(part: float, whole: float) -> float:
    return min(max(part / (whole or 1.0), -1.0), 1.0)
