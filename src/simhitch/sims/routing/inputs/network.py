"""The network file: GraphML as coord-sim reads it, or as the Topology Zoo publishes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

import networkx as nx
from geographiclib.geodesic import Geodesic

from simhitch.contract import InputError, unknown
from simhitch.contract.errors import say_mended
from simhitch.files.atomic import PathLike
from simhitch.sims.routing.inputs.reading import existing_file, number

NodeNames: TypeAlias = str | int | Iterable[str | int]
"""Nodes by name (pop7), id (7) or label. One text may list several, with commas."""

LARGEST_NETWORK_MB = 20
MOST_NODES = 5_000
MOST_EDGES = 50_000

_MS_PER_METRE = 1000 / 299_792_458 * 0.77  # coord-sim multiplies where physics would divide
_DELAY_WITHOUT_COORDINATES = 3.0


class Node(NamedTuple):
    name: str
    label: str
    kind: str
    capacity: float
    coordinates: tuple[float, float] | None
    """Latitude and longitude."""


class Link(NamedTuple):
    ends: tuple[int, int]
    capacity: float
    delay: float


@dataclass(frozen=True)
class Network:
    """Nodes and links are referred to by their places in these lists."""

    nodes: list[Node]
    links: list[Link]
    ingress: list[int]
    egress: list[int]

    @cached_property
    def graph(self) -> nx.Graph:
        """Each node's neighbours come in coord-sim's order, which numbers the actions: earlier
        nodes in node order, then the others in the order of their edges.
        """
        graph = nx.empty_graph(len(self.nodes))
        for place, link in sorted(enumerate(self.links), key=lambda each: each[1].ends[0]):
            graph.add_edge(*link.ends, link=place, capacity=link.capacity, delay=link.delay)
        return graph

    @cached_property
    def degree(self) -> int:
        """The largest. As in coord-sim, a loop counts twice."""
        return max(1, *(degree for _, degree in self.graph.degree))


def read_network(
    given: PathLike,
    *,
    node_capacity: float | None = None,
    link_capacity: float | None = None,
    ingress: NodeNames | None = None,
    egress: NodeNames | None = None,
) -> Network:
    """Each option that is given replaces what the file says."""
    file = _GraphML(existing_file("network", given, LARGEST_NETWORK_MB))
    by_id = file.nodes(node_capacity)
    nodes = list(by_id.values())
    network = Network(
        nodes,
        file.links(by_id, link_capacity),
        _of_kind("Ingress", ingress, nodes, file.path),
        _of_kind("Egress", egress, nodes, file.path),
    )
    _check_reachable(network, file.path)
    return network


class _GraphML:
    """Read here and not by NetworkX, which loses the order of edges and invents missing nodes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path}: not well-formed XML: {error}") from None
        graph = root.find("{*}graph")
        if graph is None:
            raise InputError(f"{path}: not GraphML: it has no <graph> element")
        self._graph = graph
        self._names = {key.get("id"): key.get("attr.name", "") for key in root.findall("{*}key")}

    def nodes(self, capacity: float | None) -> dict[str, Node]:
        nodes = {}
        for count, element in enumerate(self._elements("node", MOST_NODES), 1):
            if not (id_ := element.get("id")):
                raise InputError(f"{self.path}: <node> number {count} has no id")
            place = f"{self.path}: node {id_}"
            if id_ in nodes:
                raise InputError(f"{place} is declared twice")
            data = self._data(place, element)
            nodes[id_] = Node(
                node_name(id_),
                data.get("label", ""),
                data.get("NodeType", ""),
                _capacity(place, data, "NodeCap", "node_capacity", capacity),
                _coordinates(place, data),
            )
        return nodes

    def links(self, nodes: Mapping[str, Node], capacity: float | None) -> list[Link]:
        """Parallel edges make one link, in the place of the first with the values of the last."""
        places = {id_: place for place, id_ in enumerate(nodes)}
        edges = {}
        for count, element in enumerate(self._elements("edge", MOST_EDGES), 1):
            source, target = element.get("source"), element.get("target")
            if not source or not target:
                raise InputError(f"{self.path}: <edge> number {count} lacks a source or a target")
            place = f"{self.path}: edge from {source} to {target}"
            for end in {source, target} - nodes.keys():
                raise InputError(f"{place}: there is no node {end}")
            ends = min(places[source], places[target]), max(places[source], places[target])
            edges[ends] = place, self._data(place, element), nodes[source], nodes[target]
        unplaced = [
            place
            for place, data, source, target in edges.values()
            if "LinkDelay" not in data and None in (source.coordinates, target.coordinates)
        ]
        if unplaced:
            say_mended(
                f"{unplaced[0]} has no LinkDelay, and an end without Latitude and Longitude, so"
                f" its delay is {_DELAY_WITHOUT_COORDINATES:g} ms ({len(unplaced):,} in all)"
            )
        return [
            Link(
                ends,
                _capacity(place, data, "LinkFwdCap", "link_capacity", capacity),
                _delay(place, data, source, target),
            )
            for ends, (place, data, source, target) in edges.items()
        ]

    def _elements(self, tag: str, most: int) -> list[ElementTree.Element]:
        elements = self._graph.findall(f"{{*}}{tag}")
        if len(elements) > most:
            raise InputError(f"{self.path}: {len(elements):,} {tag}s; the limit is {most:,}")
        return elements

    def _data(self, place: str, element: ElementTree.Element) -> dict[str, str]:
        """By attribute name. An empty value counts as absent."""
        found = {}
        for data in element.findall("{*}data"):
            if (key := data.get("key")) not in self._names:
                raise InputError(f"{place}: no <key> declares its data key {key!r}")
            if text := (data.text or "").strip():
                found[self._names[key]] = text
        return found


def node_name(id_: str) -> str:
    return f"pop{id_}" if id_.removeprefix("-").isdecimal() else id_


def _capacity(
    place: str, data: Mapping[str, str], attribute: str, option: str, given: float | None
) -> float:
    if given is not None:
        return number(option, given)
    if attribute not in data:
        raise InputError(f"{place} has no {attribute}; add it, or set the option {option}")
    return number(f"{place}: {attribute}", data[attribute])


def _coordinates(place: str, data: Mapping[str, str]) -> tuple[float, float] | None:
    if "Latitude" not in data or "Longitude" not in data:
        return None
    return (
        number(f"{place}: Latitude", data["Latitude"], -90, 90),
        number(f"{place}: Longitude", data["Longitude"], -360, 360),
    )


def _delay(place: str, data: Mapping[str, str], source: Node, target: Node) -> float:
    if "LinkDelay" in data:
        return number(f"{place}: LinkDelay", data["LinkDelay"])
    if source.coordinates is None or target.coordinates is None:
        return _DELAY_WITHOUT_COORDINATES
    metres = Geodesic.WGS84.Inverse(*source.coordinates, *target.coordinates)["s12"]
    return float(round(metres * _MS_PER_METRE))


def _of_kind(kind: str, given: NodeNames | None, nodes: list[Node], path: Path) -> list[int]:
    option = kind.lower()
    if given is None:
        found = {place for place, node in enumerate(nodes) if node.kind == kind}
    else:
        if isinstance(given, str) and all(node.label != given for node in nodes):
            given = given.split(",")
        names = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        found = {_find(option, str(name).strip(), nodes, path) for name in names}
    if not found:
        raise InputError(
            f"{path}: no node has the NodeType {kind}; mark one, or set the option {option}"
        )
    return sorted(found)


def _find(option: str, name: str, nodes: list[Node], path: Path) -> int:
    named = [place for place, node in enumerate(nodes) if node.name == node_name(name)]
    found = named or [place for place, node in enumerate(nodes) if name and node.label == name]
    if not found:
        known = [*(node.name for node in nodes), *(node.label for node in nodes if node.label)]
        raise InputError(f"{path}: {unknown(f'{option} node', name, known)}")
    if len(found) > 1:
        raise InputError(
            f"{path}: {len(found)} nodes have the label {name!r}; give the {option} by name,"
            f" such as {nodes[found[0]].name} or {nodes[found[1]].name}"
        )
    return found[0]


def _check_reachable(network: Network, path: Path) -> None:
    usable = nx.empty_graph(len(network.nodes))
    usable.add_edges_from(link.ends for link in network.links if link.capacity > 0)
    parts = {n: part for part, nodes in enumerate(nx.connected_components(usable)) for n in nodes}
    pairs = [(network.ingress[0], egress) for egress in network.egress]
    pairs += [(ingress, network.egress[0]) for ingress in network.ingress]
    for ingress, egress in pairs:
        if parts[ingress] != parts[egress]:
            blocked = nx.has_path(network.graph, ingress, egress)
            raise InputError(
                f"{path}: egress {network.nodes[egress].name} cannot be reached from ingress"
                f" {network.nodes[ingress].name}: "
                + ("every path has a link of capacity 0" if blocked else "no links join them")
            )
