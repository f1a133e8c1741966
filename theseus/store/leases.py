"""Leases, by which servers that share a store partition its agents and detect a failed server."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from theseus.store.codec import encode_key
from theseus.store.database import QueryGroup, write_transaction
from theseus.store.schema import leases
from theseus.store.transaction import Transaction


class ShardAssignment(Struct, frozen=True):
    """The keys that `holder` owns among `holders`. Servers with the same `holders` agree on every owner.

    While `holders` changes, two servers may briefly own the same key. That is safe, because only one of two
    overlapping checks commits.
    """

    holder: str
    holders: tuple[str, ...]

    def owns_key(self, key: str) -> bool:
        # Rendezvous hashing: when a holder joins or leaves, only its keys are reassigned.
        return self.holder == max(
            self.holders, key=lambda holder: xxh3_64_intdigest(encode_key(f"{holder}\n{key}"))
        )


class LeaseQueries(QueryGroup):
    @write_transaction
    def renew(self, tx: Transaction, holder: str, now: float, seconds: float) -> ShardAssignment:
        """Extend the lease of `holder` to `now + seconds`, delete expired ones, and return its shard."""
        tx.execute(tx.delete(leases).where(leases.c.until <= now))
        tx.upsert(leases, [(holder, now + seconds)])
        return ShardAssignment(holder, tuple(sorted(tx.fetch_column(tx.select(leases, "holder")))))

    @write_transaction
    def release(self, tx: Transaction, holder: str) -> None:
        """Delete the lease of `holder`, so that other servers take over without waiting for it to expire."""
        tx.execute(tx.delete(leases, holder=holder))
