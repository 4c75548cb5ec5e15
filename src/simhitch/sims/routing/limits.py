"""Refuses traffic that no run could get through, before any of it is simulated."""

from simhitch.contract import InputError
from simhitch.sims.routing.inputs.network import Network
from simhitch.sims.routing.inputs.schedule import EVERY_INGRESS
from simhitch.sims.routing.inputs.traffic import Traffic

MOST_FLOWS = 100_000_000
MOST_FLOWS_AT_ONCE = 100_000


def check_demand(traffic: Traffic, network: Network, episode_length: float) -> None:
    """Judges by the busiest rate that is ever set, as if every ingress kept it up."""
    feeding = {EVERY_INGRESS, *network.ingress}
    gap = min(
        *(phase.mean_gap for phase in traffic.phases),
        *(change.mean_gap for change in traffic.schedule if change.node in feeding),
        float("inf"),
    )
    rate = len(network.ingress) / gap
    cause = f"{traffic.place}a mean gap of {gap:g} at {len(network.ingress)} ingress nodes"
    if (flows := rate * episode_length) > MOST_FLOWS:
        raise InputError(
            f"{cause} makes {flows:.3g} flows in an episode_length of {episode_length:g};"
            f" the limit is {MOST_FLOWS:,}"
        )
    if (flows := rate * min(max(traffic.ttls), episode_length)) > MOST_FLOWS_AT_ONCE:
        raise InputError(
            f"{cause}, with a TTL of {max(traffic.ttls):g}, can put {flows:.3g} flows in the"
            f" network at once; the limit is {MOST_FLOWS_AT_ONCE:,}"
        )
    if episode_length / traffic.period * len(network.ingress) > MOST_FLOWS:
        raise InputError(
            f"{traffic.place}a run_duration of {traffic.period:g} gives more than the limit of"
            f" {MOST_FLOWS:,} chances to switch states in an episode"
        )
