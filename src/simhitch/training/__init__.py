"""From a source to a policy file and a report."""

from simhitch.training.run import Run, train

__all__ = ["Run", "train"]
