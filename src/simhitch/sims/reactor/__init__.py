"""A cooled, stirred tank with an exothermic reaction.

The equations, constants and original rules are those of SMPL's ReactorEnv (Zhang, Wang and others,
NeurIPS 2022 Datasets and Benchmarks, arXiv:2206.08851).
"""

from simhitch.sims.reactor.simulator import Reactor

__all__ = ["Reactor"]
