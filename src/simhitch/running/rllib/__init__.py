"""Any source in RLlib: as an environment, in a config, or through connectors."""

from simhitch.core.extras import needs

with needs("rllib", "RLlib"):
    import torch  # noqa: F401

    from simhitch.running.rllib.connectors import DecodeActions, EncodeObservations
    from simhitch.running.rllib.environment import configure

__all__ = ["DecodeActions", "EncodeObservations", "configure"]
