"""Checks and extraction on a Dask cluster. All state is in the database, so any task can be retried."""

lazy from theseus.cluster.connection import ClusterError, connect_executor
lazy from theseus.cluster.dispatch import use_cluster

__all__ = ["ClusterError", "connect_executor", "use_cluster"]
