"""What is earned. Who the agents are decides only whose row reports it."""

from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import DROPPED, SUCCEEDED, World

SUCCESS = 1.0
DROP = -1.0
WHOLE_CHAIN = 0.1
"""Shared among a chain's admissions, so that a learner finds its way before any flow succeeds."""

_COORD_SIM_OUTCOME = 10.0


@jit
def earn(scenario: Scenario, world: World, flow: Record, reward: float) -> None:
    """One of the rewards above, at the moment of its cause."""
    if not scenario.defects.rewards_at_next_decision:
        credit(world, flow, reward)


@jit
def credit(world: World, flow: Record, reward: float) -> None:
    flow.reward += reward
    world.nodes[flow.decider].reward += reward
    world.episode.reward += reward


@jit
def coord_sim_reward(scenario: Scenario, episode: Record, flow: Record) -> float:
    """The last action's reward, read from the state that its flow is in at the next decision."""
    if flow.flagged or flow.fate == SUCCEEDED:
        return _COORD_SIM_OUTCOME
    if flow.fate == DROPPED:
        return -_COORD_SIM_OUTCOME
    if episode.earlier_position == flow.length:
        delay: float = 1.0 if flow.node == flow.decider else flow.delay - episode.earlier_delay
        return -delay / (scenario.routes.diameter or 1.0)
    if not episode.was_admitted:
        return 0.0
    if episode.earlier_position == flow.length - 1 and flow.node == flow.egress:
        return _COORD_SIM_OUTCOME
    return 1 / float(flow.length)
