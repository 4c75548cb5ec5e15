"""Room on nodes and links, and the instances of functions on the nodes."""

from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import World

_ROUNDING = 1e-9


@jit
def room(capacity: float, load: float, rate: float) -> float:
    """What would be left after adding `rate`. An exact fit gives 0, however the sums rounded."""
    left = capacity - load - rate
    return 0.0 if abs(left) <= _ROUNDING * rate else left


@jit
def exists(scenario: Scenario, episode: Record, instance: Record) -> bool:
    """coord-sim visits every instance at each action. Asking when needed comes to the same."""
    checked_at = episode.decided_at if scenario.defects.expires_on_actions else episode.now
    is_fresh = instance.last_active >= checked_at - scenario.instance_timeout
    alive: bool = (instance.users > 0) | is_fresh
    return alive


@jit
def occupy(world: World, place: int, function: int, rate: float) -> None:
    node, instance = world.nodes[place], world.instances[place, function]
    node.load += rate
    node.work -= rate * world.episode.now
    node.shown_capacity = node.capacity
    if instance.users == 0:
        instance.busy_since = world.episode.decisions
    instance.users += 1


@jit
def leave_node(scenario: Scenario, world: World, numbered: int, rate: float) -> None:
    episode = world.episode
    place, function = divmod(numbered, len(scenario.functions))
    node, instance = world.nodes[place], world.instances[place, function]
    node.load -= rate
    node.work += rate * episode.now
    node.shown_capacity = node.capacity
    instance.users -= 1
    if not scenario.defects.expires_on_actions:
        instance.last_active = episode.now
    elif episode.decisions > instance.busy_since:
        instance.last_active = episode.decided_at


@jit
def load_link(world: World, place: int, rate: float) -> None:
    """A negative rate gives capacity back."""
    link = world.links[place]
    link.load += rate
    link.work -= rate * world.episode.now
