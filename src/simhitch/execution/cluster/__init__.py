"""Runs work on a Ray cluster, with the user's files in place on its workers."""

from simhitch.execution.cluster.tasks import Cluster, on_cluster

__all__ = ["Cluster", "on_cluster"]
