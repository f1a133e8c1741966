"""The SQL layer: current records, event history, page versions and the outbox, in SQLite or PostgreSQL."""

lazy from theseus.store.errors import StoreError, StoreUnavailableError
lazy from theseus.store.integrity import verify
lazy from theseus.store.leases import ShardAssignment
lazy from theseus.store.pruning import delete_agent_data, prune_history, reclaim_space
lazy from theseus.store.store import Store
lazy from theseus.store.transfer import backup, copy_store
lazy from theseus.store.writer import StoreWriter

__all__ = [
    "ShardAssignment",
    "Store",
    "StoreError",
    "StoreUnavailableError",
    "StoreWriter",
    "backup",
    "copy_store",
    "delete_agent_data",
    "prune_history",
    "reclaim_space",
    "verify",
]
