"""All that is the same in every world and episode, as tables that the kernel can read."""

from typing import NamedTuple

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.inputs.schedule import Change
from simhitch.sims.routing.inputs.service import Function, Service
from simhitch.sims.routing.inputs.traffic import Phase, Traffic
from simhitch.sims.routing.kernel.routes import Routes, find_routes
from simhitch.sims.routing.kernel.state import NONE
from simhitch.sims.routing.rules import Defects

_SITE = np.dtype([("capacity", "f8"), ("largest_link", "f8"), ("source", "i8")])


class Demand(NamedTuple):
    """How flows arrive, and what they are like. `Traffic` describes the members."""

    ingress: Array
    egress: Array
    phases: Array
    schedule: Array
    ttls: Array
    random_first_phase: bool
    period: float
    fixed_gaps: bool
    rate_mean: float
    rate_stdev: float
    fixed_size: bool
    size_shape: float


class Scenario(NamedTuple):
    sites: Array
    """What is fixed about each node."""
    routes: Routes
    functions: Array
    chains: Array
    """A chain's length, and then its functions."""
    demand: Demand
    defects: Defects
    degree: int
    largest_node: float
    instance_timeout: float
    episode_length: float


def build_scenario(
    network: Network, service: Service, traffic: Traffic, defects: Defects, episode_length: float
) -> Scenario:
    routes = find_routes(network)
    sites = np.array([(node.capacity, 0, NONE) for node in network.nodes], _SITE)
    sites["source"][network.ingress] = range(len(network.ingress))
    np.maximum.at(sites["largest_link"], routes.ports["node"], routes.ports["capacity"])
    chains = np.zeros((len(service.chains), 1 + max(map(len, service.chains))), np.int64)
    for row, chain in zip(chains, service.chains, strict=True):
        row[: 1 + len(chain)] = len(chain), *chain
    demand = Demand(
        np.array(network.ingress),
        np.array(network.egress),
        _table(traffic.phases, Phase),
        _table(traffic.schedule, Change),
        np.array(traffic.ttls),
        traffic.random_first_phase,
        traffic.period,
        traffic.fixed_gaps,
        traffic.rate_mean,
        traffic.rate_stdev,
        traffic.fixed_size,
        traffic.size_shape,
    )
    return Scenario(
        sites,
        routes,
        _table(service.functions, Function),
        chains,
        demand,
        defects,
        network.degree,
        float(sites["capacity"].max()),
        traffic.instance_timeout,
        episode_length,
    )


def _table(rows: object, kind: type) -> Array:
    """Named tuples as a structured array."""
    return np.array(rows, list(kind.__annotations__.items()))
