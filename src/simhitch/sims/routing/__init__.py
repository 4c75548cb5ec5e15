"""Per-flow service coordination in a network, after RealVNF's coord-sim."""

from simhitch.sims.routing.simulator import Routing

__all__ = ["Routing"]
