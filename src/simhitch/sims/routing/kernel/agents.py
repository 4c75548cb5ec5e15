"""Turns paused worlds into rows, for whoever the agents are."""

from typing import NamedTuple

import numpy as np

from simhitch.contract import DECIDING, ENDED, RUNNING, TERMINATED, TRUNCATED, Array
from simhitch.sims.routing.kernel.jit import Record, jit
from simhitch.sims.routing.kernel.observation import observe
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import (
    DECISION,
    DROP_REASONS,
    LINK_CAP,
    NODE_CAP,
    NONE,
    TTL,
    UNDER_WAY,
    VACANT,
    World,
    select,
)
from simhitch.sims.routing.rules import FLOW, NODE

HINTS = ("flow", "node", "exit")
COUNTS = ("generated", "succeeded", "dropped", *(f"dropped_{each}" for each in DROP_REASONS))

_ROW = np.dtype(
    [(name, "i8") for name in ("world", "agent", "status", *HINTS)] + [("reward", "f8")]
)
_METRICS = np.dtype([(name, "f8") for name in ("success_ratio", "mean_delay", *COUNTS)])


class Report(NamedTuple):
    """What `fill` writes. The rows of each world come together, in no order."""

    rows: Array
    observation: Array
    allowed: Array
    state: Array
    """One for each world, as are the rest."""
    time: Array
    metrics: Array


def blank_report(rows: int, worlds: int, degree: int) -> Report:
    return Report(
        np.empty(rows, _ROW),
        np.empty((rows, 4 * degree + 4), np.float32),
        np.empty((rows, degree + 1), bool),
        np.empty(worlds, np.int8),
        np.empty(worlds),
        np.empty(worlds, _METRICS),
    )


@jit
def most_rows(world: World, agents: int) -> int:
    episode = world.episode
    if agents == FLOW:
        return int(episode.ended + (episode.slots_used if episode.over else 1))
    return len(world.nodes) if agents == NODE and episode.over else 1


@jit
def fill(report: Report, scenario: Scenario, batch: World, worlds: Array, agents: int) -> int:
    """Returns the number of rows."""
    count = 0
    for place, index in enumerate(worlds):
        world = select(batch, index)
        rows = report.rows[count:]
        if agents == FLOW:
            added = _flow_rows(rows, world)
        elif agents == NODE:
            added = _node_rows(rows, world)
        else:
            added = _team_row(rows, world)
        for row in rows[:added]:
            flow = world.flows[row.flow]
            row.world, row.flow, row.exit = index, flow.number, flow.exit
            observe(
                scenario, world, flow, row.node, report.observation[count], report.allowed[count]
            )
            count += 1
        report.state[place] = ENDED if world.episode.over else RUNNING
        report.time[place] = world.episode.now
        _summarise(report.metrics[place], world.episode)
        _vacate_ended(world)
    return count


@jit
def _team_row(rows: Array, world: World) -> int:
    episode = world.episode
    status = TRUNCATED if episode.over else DECIDING
    _begin_row(rows[0], 0, status, episode, episode.deciding, world.flows[episode.deciding].node)
    return 1


@jit
def _node_rows(rows: Array, world: World) -> int:
    """At the end, every node that has acted is shown the latest flow as if it were there."""
    slot, count = world.episode.deciding, 0
    if not world.episode.over:
        place = world.flows[slot].node
        _begin_row(rows[0], place, DECIDING, world.nodes[place], slot, place)
        return 1
    for place, node in enumerate(world.nodes):
        if node.has_acted:
            _begin_row(rows[count], place, TRUNCATED, node, slot, place)
            count += 1
    return count


@jit
def _flow_rows(rows: Array, world: World) -> int:
    episode = world.episode
    slot, count = episode.first_ended, 0
    while slot != NONE:
        _flow_row(rows[count], world, slot, TERMINATED)
        slot, count = world.flows[slot].next, count + 1
    if not episode.over:
        _flow_row(rows[count], world, episode.deciding, DECIDING)
        return count + 1
    for slot in range(episode.slots_used):
        if world.flows[slot].fate == UNDER_WAY and world.flows[slot].decider != NONE:
            _flow_row(rows[count], world, slot, TRUNCATED)
            count += 1
    return count


@jit
def _flow_row(row: Record, world: World, slot: int, status: int) -> None:
    flow = world.flows[slot]
    _begin_row(row, flow.number, status, flow, slot, flow.node)


@jit
def _begin_row(row: Record, agent: int, status: int, earner: Record, slot: int, node: int) -> None:
    """The row is to show the flow in `slot` at `node`. `fill` gives the flow its number."""
    row.agent, row.status, row.flow, row.node = agent, status, slot, node
    row.reward, earner.reward = earner.reward, 0.0


@jit
def _summarise(summary: Record, episode: Record) -> None:
    drops = episode.drops
    summary.success_ratio = episode.succeeded / episode.generated
    summary.mean_delay = episode.total_delay / max(episode.succeeded, 1)
    summary.generated, summary.succeeded = episode.generated, episode.succeeded
    summary.dropped = drops[TTL] + drops[DECISION] + drops[LINK_CAP] + drops[NODE_CAP]
    summary.dropped_ttl, summary.dropped_decision = drops[TTL], drops[DECISION]
    summary.dropped_link_cap, summary.dropped_node_cap = drops[LINK_CAP], drops[NODE_CAP]


@jit
def _vacate_ended(world: World) -> None:
    episode = world.episode
    while episode.first_ended != NONE:
        slot = episode.first_ended
        flow = world.flows[slot]
        episode.first_ended = flow.next
        flow.fate, flow.next, episode.first_vacant = VACANT, episode.first_vacant, slot
    episode.ended = 0
