"""Two heuristics. Each knows the map, and of the load only what the observation shows."""

from dataclasses import dataclass, field
from functools import lru_cache

import networkx as nx
import numpy as np

from simhitch.contract import Array, Controller, Rows, Values
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.kernel.routes import Routes

_PROCESS = 0
_REMEMBERED_PATHS = 100_000
_TIE_BREAK = 1e-9


class ShortestPath(Controller):
    """Follows the route to the egress, and processes wherever there is room, and at the egress."""

    def __init__(self, routes: Routes) -> None:
        self._onward = routes.action_to_exit

    def act(self, role: str, rows: Rows) -> Values:
        onward = self._onward[rows.hints["node"], rows.hints["exit"]]
        return {"target": np.where(_can_process(rows), _PROCESS, onward)}


@dataclass(slots=True)
class _Journey:
    goal: int
    path: tuple[int, ...] = ()
    """From where the flow is expected next, to the goal."""
    barred: frozenset[tuple[int, int]] = field(default_factory=frozenset)
    finished: bool = False


class Gcasp(Controller):
    """Greedy Coordination with Adaptive Shortest Paths (Schneider, Klenner and Karl, CNSM 2020).

    A flow heads for its goal by least delay, and is processed wherever there is room. If it gets
    there unfinished, it draws a new goal. It avoids the links that it has found too full. With no
    way left, it takes the full link and is dropped there.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._neighbours = [list(network.graph[node]) for node in network.graph]
        self._path = lru_cache(_REMEMBERED_PATHS)(self._find_path)
        # An unfinished flow can wander in the part of the network that it entered, and no farther.
        self._goals = sorted(nx.node_connected_component(network.graph, network.egress[0]))
        self._journeys: dict[int, dict[int, _Journey]] = {}
        self._generators: dict[int, np.random.Generator] = {}

    def begin(self, worlds: Array, seeds: Array) -> None:
        for world, seed in zip(worlds.tolist(), seeds.tolist(), strict=True):
            self._journeys[world] = {}
            self._generators[world] = np.random.default_rng(seed)

    def act(self, role: str, rows: Rows) -> Values:
        columns = (
            rows.world,
            rows.hints["flow"],
            rows.hints["node"],
            np.take(self._network.egress, rows.hints["exit"]),
            rows.observation["progress"] == 1,
            _can_process(rows),
            rows.observation["link_room"] < 0,
        )
        return {"target": np.array(list(map(self._decide, *(each.tolist() for each in columns))))}

    def _decide(
        self,
        world: int,
        flow: int,
        node: int,
        egress: int,
        finished: bool,
        can_process: bool,
        full: list[bool],
    ) -> int:
        journeys = self._journeys[world]
        journey = journeys.get(flow)
        if journey is None or finished != journey.finished:
            journey = journeys[flow] = _Journey(egress, finished=finished)
        if node == journey.goal and len(self._goals) > 1:
            journey = journeys[flow] = _Journey(self._other_goal(world, node))
        if can_process or node == journey.goal:
            return _PROCESS

        neighbours = self._neighbours[node]
        if journey.path[:1] != (node,):
            journey.path = self._path(node, journey.goal, journey.barred)
        path = journey.path or self._path(node, journey.goal, frozenset())
        if full[neighbours.index(path[1])]:
            too_full = [each for each, is_full in zip(neighbours, full, strict=False) if is_full]
            journey.barred |= {(node, each) for each in too_full}
            path = self._path(node, journey.goal, journey.barred) or path
        journey.path, onward = path[1:], neighbours.index(path[1])
        if full[onward] or (finished and path[1] == egress):
            del journeys[flow]
        return 1 + onward

    def _other_goal(self, world: int, node: int) -> int:
        goal = self._goals[self._generators[world].integers(len(self._goals) - 1)]
        return int(self._goals[-1] if goal == node else goal)

    def _find_path(
        self, node: int, goal: int, barred: frozenset[tuple[int, int]]
    ) -> tuple[int, ...]:
        """Of the paths of least delay, the one with the widest links. Empty if there is none."""

        def delay(one: int, other: int, edge: dict[str, float]) -> float | None:
            if (one, other) in barred or (other, one) in barred:
                return None
            return edge["delay"] + _TIE_BREAK / (1 + edge["capacity"])

        try:
            return tuple(nx.shortest_path(self._network.graph, node, goal, weight=delay))
        except nx.NetworkXNoPath:
            return ()


def _can_process(rows: Rows) -> Array:
    fits: Array = rows.observation["node_room"][:, _PROCESS] >= 0
    return fits & (rows.observation["progress"] < 1)
