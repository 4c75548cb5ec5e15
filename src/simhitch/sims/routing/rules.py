"""The two sets of rules, and who the agents can be."""

from typing import NamedTuple


class Defects(NamedTuple):
    """What coord-sim does that spoils results. The kernel asks for each where it applies."""

    leaks_capacity: bool
    """A flow whose TTL runs out while an instance starts keeps its share of the node for good."""
    expires_on_actions: bool
    """Idle instances are removed only at actions, and a flow that chooses one then is dropped."""
    drops_instant_processing: bool
    """A processing delay of exactly 0 counts as a full node."""
    succeeds_in_passing: bool
    """A finished flow succeeds if its detour merely passes through its egress."""
    shows_old_capacity: bool
    """A scheduled capacity is not observed until the node next admits or releases a flow."""
    leaves_bounds: bool
    """Observations can fall below -1."""
    overruns_time_limit: bool
    """An episode runs on to the first decision past its end, so its traffic depends on policy."""
    rewards_at_next_decision: bool
    """An action is rewarded by how far its flow has come when any flow next needs a decision."""


RULES = {
    "default": Defects._make([False] * len(Defects._fields)),
    "coord-sim": Defects._make([True] * len(Defects._fields)),
}

AGENTS = ("flow", "node", "team")
FLOW, NODE, TEAM = range(len(AGENTS))
