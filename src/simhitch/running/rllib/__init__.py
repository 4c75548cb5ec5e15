"""Any source in RLlib: as an environment, in a config, through connectors, and back as a policy."""

from simhitch.core.extras import needs

with needs("rllib", "RLlib"):
    import torch  # noqa: F401

    from simhitch.running.rllib.environment import configure, to_rllib

__all__ = ["configure", "to_rllib"]
