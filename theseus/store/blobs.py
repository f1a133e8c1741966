"""Content-addressed storage of large values, each as a zstd delta against a similar earlier blob."""

import threading
from collections.abc import Collection, Mapping, Sequence
from compression import zstd
from itertools import chain

from sqlalchemy import select, union
from xxhash import xxh3_128_digest

from theseus.store.errors import CorruptDataError
from theseus.store.schema import blobs, events, kept, records, versions
from theseus.store.transaction import AnyRow, Transaction

# A blob's cost is the number of bytes decoded to read it, over its whole delta chain. Each link costs
# at least MIN_LINK_COST, which limits a chain to 32 small links, or fewer large ones.
MIN_LINK_COST = 8 << 20
MAX_CHAIN_COST = 32 * MIN_LINK_COST

_COMPRESSION_LEVEL = 3
_MAX_WINDOW_LOG = 30
_MIN_BASE_SIZE = 8
"""Zstandard rejects a shorter prefix dictionary."""


class _ThreadLocalCompressor(threading.local):
    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(_COMPRESSION_LEVEL)


_thread_local = _ThreadLocalCompressor()


def compress(data: bytes, base: bytes | None = None) -> bytes:
    """Compress `data`, as a delta against `base` if that is given."""
    if base is None:
        return _thread_local.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: _COMPRESSION_LEVEL,
        zstd.CompressionParameter.enable_long_distance_matching: True,
        # The window must cover both `base` and `data`.
        zstd.CompressionParameter.window_log: min(
            max((len(base) + len(data)).bit_length(), 10), _MAX_WINDOW_LOG
        ),
    }
    return zstd.compress(data, options=options, zstd_dict=_make_prefix_dictionary(base))


def decompress(data: bytes, base: bytes | None = None) -> bytes:
    """Invert `compress`. Raises CorruptDataError if `data` is not a valid zstd frame."""
    try:
        return zstd.decompress(
            data, _make_prefix_dictionary(base), {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG}
        )
    except zstd.ZstdError:
        raise CorruptDataError from None


def _make_prefix_dictionary(base: bytes | None) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(base, is_raw=True).as_prefix if base and len(base) >= _MIN_BASE_SIZE else None


def load_blobs(tx: Transaction, digests: Collection[bytes]) -> dict[bytes, bytes]:
    """Return the content of each blob by digest.

    Raises CorruptDataError if a blob is missing or its content does not match its digest.
    """
    rows = _load_chains(tx, digests)
    if not rows.keys() >= set(digests):
        raise CorruptDataError
    contents: dict[bytes, bytes] = {}
    # Ascending cost decodes each base before the deltas that reuse it.
    for digest in sorted(digests, key=lambda digest: rows[digest].cost):
        contents[digest] = _decode_blob(digest, rows, contents)
        if xxh3_128_digest(contents[digest]) != digest:
            raise CorruptDataError
    return contents


def _decode_blob(digest: bytes, rows: Mapping[bytes, AnyRow], decoded: Mapping[bytes, bytes]) -> bytes:
    if digest in decoded:
        return decoded[digest]
    if (blob := rows.get(digest)) is None:
        raise CorruptDataError
    return decompress(blob.data, blob.base and _decode_blob(blob.base, rows, decoded))


def _load_chains(tx: Transaction, digests: Collection[bytes]) -> dict[bytes, AnyRow]:
    """Return the rows of the blobs with `digests` and of all their transitive bases, by digest."""
    chain_digests: set[bytes | None] = set()
    for condition in tx.build_in_conditions(blobs.c.digest, digests):
        links = tx.select(blobs, "digest").where(condition).cte(recursive=True)
        # A subquery and a second statement, because a join makes PostgreSQL scan every blob.
        base = tx.select(blobs, "base", digest=links.c.digest).scalar_subquery()
        links = links.union(select(base).where(links.c.digest.is_not(None)))
        chain_digests.update(tx.fetch_column(select(links.c.digest)))
    rows = tx.fetch_rows_in(
        tx.select(blobs, "digest", "base", "data", "cost"), blobs.c.digest, chain_digests - {None}
    )
    return {row.digest: row for row in rows}


def find_referenced_digests(tx: Transaction) -> set[bytes]:
    """Return the digests that records, state blobs, events and page versions refer to."""
    columns = (
        records.c.blob,
        kept.c.base,
        *events.c["record_blob", "previous_blob", "diff_blob"],
        versions.c.blob,
    )
    queries = (tx.select(column.table, column).where(column.is_not(None)) for column in columns)
    return set(tx.connection.scalars(union(*queries)))


def rebase_blobs(tx: Transaction, groups: Sequence[Sequence[bytes]]) -> None:
    """Store the oldest blob of each of `groups` without a base, and the others as deltas against it."""
    # The stored costs remain valid upper bounds, because no chain gets longer.
    costs = tx.fetch_mapping(tx.select(blobs, "digest", "cost"), blobs.c.digest, list(chain(*groups)))
    contents = load_blobs(tx, costs)
    rows: list[tuple[bytes, bytes | None, int, bytes]] = []
    for group in groups:
        base = None
        for digest in sorted(costs.keys() & group, key=costs.__getitem__):
            rows.append((digest, base, costs[digest], compress(contents[digest], base and contents[base])))
            base = base or digest
    tx.upsert(blobs, rows)


class BlobBuffer:
    """Collects a transaction's new blobs, so that `flush` can look them up and insert them in bulk."""

    def __init__(self) -> None:
        self._pending: dict[bytes, tuple[bytes, bytes | None]] = {}

    def add(self, content: bytes, base: bytes | None) -> bytes:
        """Buffer `content` and return its digest. `base` is the digest of a similar blob, if any."""
        digest = xxh3_128_digest(content)
        self._pending.setdefault(digest, (content, None if base == digest else base))
        return digest

    def get_content(self, digest: bytes) -> bytes:
        return self._pending[digest][0]

    def flush(self, tx: Transaction) -> None:
        """Insert the buffered blobs that are not stored yet, starting a new chain at MAX_CHAIN_COST."""
        if not self._pending:
            return
        digests = self._pending.keys() | {base for _, base in self._pending.values() if base}
        costs = tx.fetch_mapping(tx.select(blobs, "digest", "cost"), blobs.c.digest, digests)
        new_blobs = []
        for digest, (content, base) in self._pending.items():
            if digest not in costs:
                link_cost = max(len(content), MIN_LINK_COST)
                if base not in costs or costs[base] + link_cost > MAX_CHAIN_COST:
                    base = None
                costs[digest] = link_cost + (costs[base] if base else 0)
                new_blobs.append((digest, base, content))
        contents = load_blobs(tx, {base for _, base, _ in new_blobs if base and base not in self._pending})
        contents.update((digest, content) for digest, (content, _) in self._pending.items())
        tx.insert(
            blobs,
            [
                (digest, base, costs[digest], compress(content, contents[base] if base else None))
                for digest, base, content in new_blobs
            ],
        )
