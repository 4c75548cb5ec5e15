"""Turns paused worlds into rows, for whoever the agents are."""

from typing import NamedTuple

import numpy as np

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Array
from simhitch.sims.routing.kernel.jit import Record, entry_point, jit
from simhitch.sims.routing.kernel.observation import observe
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import DROP_REASONS, NONE, UNDER_WAY, VACANT, World, select
from simhitch.sims.routing.rules import FLOW, NODE

LABELS = ("world", "agent", "status", "flow", "node", "exit")
COUNTS = ("generated", "succeeded", "dropped", *(f"dropped_{each}" for each in DROP_REASONS))
AVERAGES = ("time", "success_ratio", "mean_delay")


class Report(NamedTuple):
    """What `fill` writes. The rows of each world come together, in no order."""

    labels: Array
    """Each of LABELS, by row."""
    reward: Array
    observation: Array
    allowed: Array
    over: Array
    """By world, like each of COUNTS and AVERAGES below."""
    counts: Array
    averages: Array


def blank_report(rows: int, worlds: int, degree: int) -> Report:
    return Report(
        np.empty((len(LABELS), rows), np.int64),
        np.empty(rows),
        np.empty((rows, 4 * degree + 4), np.float32),
        np.empty((rows, degree + 1), bool),
        np.empty(worlds, np.int8),
        np.empty((len(COUNTS), worlds), np.int64),
        np.empty((len(AVERAGES), worlds)),
    )


@entry_point
def fill(report: Report, scenario: Scenario, batch: World, worlds: Array, agents: int) -> int:
    """Returns the number of rows."""
    row = 0
    for place, index in enumerate(worlds):
        world = select(batch, index)
        first_row = row
        if agents == FLOW:
            row = _flow_rows(report, row, scenario, world)
        elif agents == NODE:
            row = _node_rows(report, row, scenario, world)
        else:
            flow = world.flows[world.episode.deciding]
            status = TRUNCATED if world.episode.over else DECIDING
            _label(report, row, 0, status, world.episode)
            row = _describe(report, row, scenario, world, flow, flow.node)
        for each in range(first_row, row):
            report.labels[0, each] = index
        _measure(report, place, world.episode)
        _vacate_ended(world)
    return row


@jit
def _flow_rows(report: Report, row: int, scenario: Scenario, world: World) -> int:
    slot = world.episode.first_ended
    while slot != NONE:
        row = _flow_row(report, row, scenario, world, slot, TERMINATED)
        slot = world.flows[slot].next
    if not world.episode.over:
        return _flow_row(report, row, scenario, world, world.episode.deciding, DECIDING)
    for slot in range(world.episode.slots_used):
        if world.flows[slot].fate == UNDER_WAY and world.flows[slot].decider != NONE:
            row = _flow_row(report, row, scenario, world, slot, TRUNCATED)
    return row


@jit
def _flow_row(
    report: Report, row: int, scenario: Scenario, world: World, slot: int, status: int
) -> int:
    flow = world.flows[slot]
    _label(report, row, flow.number, status, flow)
    return _describe(report, row, scenario, world, flow, flow.node)


@jit
def _node_rows(report: Report, row: int, scenario: Scenario, world: World) -> int:
    """At the end, every node that has acted is shown the latest flow as if it were there."""
    flow = world.flows[world.episode.deciding]
    if not world.episode.over:
        _label(report, row, flow.node, DECIDING, world.nodes[flow.node])
        return _describe(report, row, scenario, world, flow, flow.node)
    for place, node in enumerate(world.nodes):
        if node.has_acted:
            _label(report, row, place, TRUNCATED, node)
            row = _describe(report, row, scenario, world, flow, place)
    return row


@jit
def _label(report: Report, row: int, agent: int, status: int, earner: Record) -> None:
    report.labels[1, row], report.labels[2, row] = agent, status
    report.reward[row], earner.reward = earner.reward, 0.0


@jit
def _describe(
    report: Report, row: int, scenario: Scenario, world: World, flow: Record, node: int
) -> int:
    """Completes a row, and returns the next."""
    report.labels[3, row], report.labels[4, row] = flow.number, node
    report.labels[5, row] = flow.exit
    observe(scenario, world, flow, node, report.observation[row])
    neighbours = scenario.routes.first_port[node + 1] - scenario.routes.first_port[node]
    for action in range(scenario.degree + 1):
        report.allowed[row, action] = action <= neighbours
    return row + 1


@jit
def _measure(report: Report, place: int, episode: Record) -> None:
    counts, averages = report.counts[:, place], report.averages[:, place]
    report.over[place] = episode.over
    counts[0], counts[1], counts[2] = episode.generated, episode.succeeded, 0
    for reason in range(len(episode.drops)):
        counts[2] += episode.drops[reason]
        counts[3 + reason] = episode.drops[reason]
    averages[0] = episode.now
    averages[1] = episode.succeeded / episode.generated
    averages[2] = episode.total_delay / max(episode.succeeded, 1)


@jit
def _vacate_ended(world: World) -> None:
    episode = world.episode
    while episode.first_ended != NONE:
        slot = episode.first_ended
        flow = world.flows[slot]
        episode.first_ended = flow.next
        flow.fate, flow.next, episode.first_vacant = VACANT, episode.first_vacant, slot
    episode.ended = 0
