"""RLlib keeps the advantages, the loss, the optimiser and the runners. We supply the experience."""

from simhitch.training.rllib.ppo import RllibLearner

__all__ = ["RllibLearner"]
