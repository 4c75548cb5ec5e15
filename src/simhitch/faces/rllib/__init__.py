"""Any source in RLlib: as an environment, in a config, or through connectors."""

from simhitch.loading.extras import needs

with needs("rllib", "RLlib"):
    import torch  # noqa: F401

    from simhitch.faces.rllib.connectors import DecodeActions, EncodeObservations
    from simhitch.faces.rllib.environment import configure

__all__ = ["DecodeActions", "EncodeObservations", "configure"]
