"""Runs worlds from one decision to the next."""

import math

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.kernel import arrivals, capacity, flows, rewards, timers
from simhitch.sims.routing.kernel.jit import entry_point, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import NONE, World, has_room, select

NO_ACTION = -1


def clear(scenario: Scenario, batch: World, worlds: Array, streams: Array) -> None:
    """Empties these worlds for a new episode, which the next `advance` begins."""
    for table in (batch.episode, batch.nodes, batch.links, batch.instances, batch.sources):
        table[worlds] = np.zeros((), table.dtype)
    for name in ("first_ready", "first_ended", "first_vacant", "acted_on"):
        batch.episode[name][worlds] = NONE
    batch.episode["stream"][worlds] = streams
    for name in ("capacity", "shown_capacity"):
        batch.nodes[name][worlds] = scenario.sites["capacity"]
    batch.instances["last_active"][worlds] = -math.inf


@entry_point
def advance(scenario: Scenario, batch: World, worlds: Array, actions: Array) -> int:
    """Applies each world's action, and runs it to its next decision or its end.

    Returns the most rows that the worlds have to report; or NONE if some ran out of room. Those
    go on from where they stopped when it is called again, with more room and NO_ACTION.
    """
    rows, all_ran = 0, True
    for place, index in enumerate(worlds):
        world = select(batch, index)
        episode = world.episode
        if episode.timers_set == 0:
            arrivals.start_arrivals(scenario, world)
        elif actions[place] != NO_ACTION:
            flows.act(scenario, world, actions[place])
            episode.paused = False
        if not episode.paused:
            episode.paused = _run(scenario, world)
        all_ran = all_ran and episode.paused
        rows += 1 + episode.ended + (episode.slots_used + len(world.nodes) if episode.over else 0)
    return rows if all_ran else NONE


@jit
def _run(scenario: Scenario, world: World) -> bool:
    """A decision waits for every timer that is due, so it sees capacity released at that time."""
    episode = world.episode
    limit = math.inf if scenario.defects.overruns_time_limit else scenario.episode_length
    while True:
        if not has_room(world):
            return False
        due = world.timers[0].time if episode.timers else math.inf
        if due >= limit or (episode.first_ready != NONE and due > episode.now):
            break
        _fire_timer(scenario, world)

    if episode.first_ready == NONE:
        episode.now = max(episode.now, scenario.episode_length)
    else:
        episode.deciding = episode.first_ready
        episode.first_ready = world.flows[episode.deciding].next
    episode.over = episode.now >= scenario.episode_length
    if scenario.defects.rewards_at_next_decision and episode.acted_on != NONE:
        flow = world.flows[episode.acted_on]
        rewards.credit(world, flow, rewards.coord_sim_reward(scenario, episode, flow))
    return True


@jit
def _fire_timer(scenario: Scenario, world: World) -> None:
    episode, timer = world.episode, world.timers[0]
    episode.now, event, subject, rate = timer.time, timer.event, timer.subject, timer.rate
    timers.remove_first(world.timers, episode.timers)
    episode.timers -= 1
    if event == timers.ARRIVAL:
        arrivals.arrive(scenario, world, subject)
    elif event == timers.CHANGE:
        arrivals.apply_change(scenario, world, subject)
    elif event == timers.STARTED:
        flows.end_startup(world, subject)
    elif event == timers.PROCESSED:
        flows.end_processing(scenario, world, subject)
    elif event == timers.HELD:
        flows.end_hold(scenario, world, subject)
    elif event == timers.HOPPED:
        flows.end_hop(scenario, world, subject)
    elif event == timers.LEFT_NODE:
        capacity.leave_node(scenario, world, subject, rate)
    else:
        capacity.load_link(world, subject, -rate)
