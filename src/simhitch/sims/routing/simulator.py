"""The simulator: options in, frames out."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simhitch.contract import (
    AGENT,
    Actions,
    Array,
    Choice,
    Column,
    Controller,
    Frame,
    Picture,
    Real,
    Role,
    Rows,
    Simulator,
    SimulatorError,
    Spec,
    Values,
    unknown,
)
from simhitch.encoding.packed import packer
from simhitch.files.atomic import PathLike
from simhitch.sims.routing.baselines import Gcasp, ShortestPath
from simhitch.sims.routing.inputs.network import NodeNames, read_network
from simhitch.sims.routing.inputs.reading import Settings, positive
from simhitch.sims.routing.inputs.service import read_service
from simhitch.sims.routing.inputs.traffic import read_traffic
from simhitch.sims.routing.kernel import events, state
from simhitch.sims.routing.kernel.agents import COUNTS, HINTS, Report, blank_report
from simhitch.sims.routing.kernel.jit import compiled_for
from simhitch.sims.routing.kernel.observation import observed_fields
from simhitch.sims.routing.kernel.scenario import build_scenario
from simhitch.sims.routing.limits import MOST_FLOWS_AT_ONCE, check_demand
from simhitch.sims.routing.rules import AGENTS, FLOW, RULES
from simhitch.stepping.waiting import union

if TYPE_CHECKING:
    from simhitch.sims.routing.drawing import Drawing

_INPUTS = Path(__file__).with_name("inputs")
ABILENE = _INPUTS / "abilene.graphml"
_METRICS: dict[str, Column] = {
    "success_ratio": Real(0, 1),
    "mean_delay": Real(0, unit="ms"),
    **dict.fromkeys(COUNTS, Real(0, unit="flows")),
}
_measured = packer(_METRICS)


class Routing(Simulator):
    """Flows cross a network, and must pass through a chain of functions on the way.

    Wherever a flow is, it is either processed there or sent to a neighbour. Nothing queues: what
    does not fit a node or a link is dropped. Time is in milliseconds, and one agent acts at a time.
    """

    def __init__(
        self,
        worlds: int = 1,
        *,
        network: PathLike = ABILENE,
        service: Settings = _INPUTS / "abc.yaml",
        traffic: Settings = _INPUTS / "mmpp-12-8.yaml",
        episode_length: float = 5_000,
        rules: str = "default",
        agents: str = "flow",
        node_capacity: float | None = None,
        link_capacity: float | None = None,
        ingress: NodeNames | None = None,
        egress: NodeNames | None = None,
    ) -> None:
        if rules not in list(RULES):
            raise unknown("rules", rules, RULES)
        if agents not in AGENTS:
            raise unknown("agents", agents, AGENTS)
        episode_length = positive("episode_length", episode_length)
        self._network = read_network(
            network,
            node_capacity=node_capacity,
            link_capacity=link_capacity,
            ingress=ingress,
            egress=egress,
        )
        chains, demand = read_service(service), read_traffic(traffic, self._network)
        check_demand(demand, self._network, episode_length)
        self._scenario = build_scenario(self._network, chains, demand, RULES[rules], episode_length)
        self._empty = state.empty_world(self._network, len(chains.functions))
        self._batch = state.repeated(self._empty, worlds)
        self._agents = AGENTS.index(agents)
        self._role = AGENT if agents == "team" else agents
        self.worlds = worlds
        self.spec = self._describe()
        self._kernel: Any = None
        self._observed = packer(self.spec.roles[self._role].observation)

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        state.clear(self._batch, self._empty, worlds, seeds)
        return self._advance(worlds, np.full(len(worlds), events.NO_ACTION))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        answers = actions[self._role]
        return self._advance(answers.world, answers.values["target"])

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        answers, targets = actions[self._role], np.full(self.worlds, events.NO_ACTION)
        targets[answers.world] = answers.values["target"]
        state.clear(self._batch, self._empty, worlds, seeds)
        touched = union(answers.world, worlds)
        return [self._advance(touched, targets[touched])]

    def baselines(self) -> Mapping[str, Callable[..., Controller]]:
        return {
            "shortest-path": lambda: ShortestPath(self._scenario.routes),
            "gcasp": lambda: Gcasp(self._network),
        }

    def scene(self, world: int) -> Values:
        nodes, links = self._batch.nodes[world], self._batch.links[world]
        episode = self._batch.episode[world]
        return {
            "time": np.array(episode["now"]),
            "node_load": nodes["load"].copy(),
            "link_load": links["load"].copy(),
            "node_work": nodes["work"] + nodes["load"] * episode["now"],
            "link_work": links["work"] + links["load"] * episode["now"],
            "drops": nodes["drops"].copy(),
        }

    def illustrate(self, scenes: Sequence[Values]) -> Sequence[Picture]:
        return [self._drawing.summary(scenes[-1])]

    def render(self, world: int) -> Array:
        return self._drawing.snapshot(self.scene(world))

    @cached_property
    def _drawing(self) -> "Drawing":
        from simhitch.sims.routing.drawing import Drawing

        return Drawing(self._network)

    def _describe(self) -> Spec:
        names = {"node": tuple(node.name for node in self._network.nodes), AGENT: (AGENT,)}
        role = Role(observed_fields(self._scenario), {"target": Choice(self._network.degree + 1)})
        return Spec(
            "routing",
            {self._role: role},
            agents={self._role: names[self._role]} if self._role in names else None,
            simultaneous=False,
            metrics=_METRICS,
            batch=256,
        )

    def _advance(self, worlds: Array, actions: Array) -> Frame:
        report, count = self._run(worlds, actions)
        table = report.rows[:count]
        observation, allowed = report.observation[:count], report.allowed[:count]
        if self._agents == FLOW:
            order = np.lexsort((table["agent"], table["world"]))
            table, observation, allowed = table.take(order), observation[order], allowed[order]
        rows = Rows(
            table["world"],
            table["agent"],
            table["status"],
            table["reward"],
            self._observed(observation),
            {"target": allowed},
            {name: table[name] for name in HINTS},
        )
        metrics = _measured(report.metrics.view(float).reshape(len(worlds), -1))
        return Frame({self._role: rows}, worlds, report.state, report.time, metrics)

    def _run(self, worlds: Array, actions: Array) -> tuple[Report, int]:
        # Fresh copies have the one type and layout that the kernel is compiled for.
        worlds, actions = np.array(worlds, np.int64), np.array(actions, np.int64)
        room = len(worlds) * (3 if self._agents == FLOW else 1)
        while True:
            report = blank_report(room, len(worlds), self._network.degree)
            arguments = self._scenario, self._batch, worlds, actions, report, self._agents
            self._kernel = self._kernel or compiled_for(events.advance, arguments)
            rows = self._kernel(*arguments)
            if rows == events.NO_ROOM:
                self._enlarge(worlds)
            elif rows > room:
                room = rows
            else:
                return report, rows
            actions[:] = events.NO_ACTION

    def _enlarge(self, worlds: Array) -> None:
        if self._batch.flows.shape[1] > MOST_FLOWS_AT_ONCE:
            stuck = worlds[self._batch.episode["paused"][worlds] == 0]
            raise SimulatorError(
                f"the network holds more than the limit of {MOST_FLOWS_AT_ONCE:,} flows at once",
                world=int(stuck[0]),
            )
        self._batch = state.enlarged(self._batch)
