"""Runs work on a Ray cluster, with the user's files in place on its workers."""

from simhitch.execution.cluster.tasks import Cluster

__all__ = ["Cluster"]
