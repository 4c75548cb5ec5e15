"""Runs worlds from one decision to the next."""

import math

from simhitch.contract import Array
from simhitch.sims.routing.kernel import arrivals, capacity, flows, rewards, timers
from simhitch.sims.routing.kernel.agents import Report, fill, most_rows
from simhitch.sims.routing.kernel.jit import entry_point, jit
from simhitch.sims.routing.kernel.scenario import Scenario
from simhitch.sims.routing.kernel.state import NONE, World, has_room, select

NO_ACTION = -1
NO_ROOM = -1


@entry_point
def advance(
    scenario: Scenario, batch: World, worlds: Array, actions: Array, report: Report, agents: int
) -> int:
    """Applies each world's action, runs it to its next decision or its end, and reports it.

    Returns the number of rows. If a world is short of room it returns NO_ROOM, and if the report
    is too short, the length that it needs. It has then reported nothing, and goes on from where it
    stopped when it is called again with NO_ACTION.
    """
    rows, all_paused = 0, True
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
        all_paused = all_paused and episode.paused
        rows += most_rows(world, agents)
    if not all_paused:
        return NO_ROOM
    return rows if rows > len(report.rows) else fill(report, scenario, batch, worlds, agents)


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
