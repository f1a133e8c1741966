"""Queries about stored page versions."""

from collections.abc import Collection, Sequence

from sqlalchemy import func

from theseus.store import blobs
from theseus.store.agents import get_agent_id, select_agent_name
from theseus.store.codec import compute_hash_id, sanitize_text
from theseus.store.database import QueryGroup, read_transaction
from theseus.store.model import PageVersion
from theseus.store.query_results import VersionMetadata
from theseus.store.schema import versions
from theseus.store.transaction import SelectQuery, Transaction

DELETION_COUNTER = "versions deleted"


def add_versions(
    tx: Transaction, blob_buffer: blobs.BlobBuffer, pages: Sequence[tuple[int, str, float, PageVersion]]
) -> list[bytes]:
    """Store each of `pages` whose body differs from its last version, and return the digests of all.

    Each item of `pages` is (agent id, start URL, time, page). The caller must flush `blob_buffer`.
    """
    if not pages:
        return []
    page_ids = [compute_hash_id(agent_id, sanitize_text(page.url)) for agent_id, _, _, page in pages]
    latest_query = tx.select(versions, func.max(versions.c.id)).group_by(versions.c.page)
    latest_ids = [row[0] for row in tx.fetch_rows_in(latest_query, versions.c.page, set(page_ids))]
    latest_digests = tx.fetch_mapping(tx.select(versions, "page", "blob"), versions.c.id, latest_ids)
    rows, digests = [], []
    for page_id, (agent_id, source_url, at, page) in zip(page_ids, pages, strict=True):
        digests.append(digest := blob_buffer.add(page.body, latest_digests.get(page_id)))
        if digest != latest_digests.get(page_id):
            latest_digests[page_id] = digest
            metadata = (
                sanitize_text(page.url),
                sanitize_text(page.content_type),
                page.encoding,
                len(page.body),
            )
            rows.append((agent_id, page_id, at, source_url, *metadata, digest))
    tx.insert_with_ids(versions, rows)
    return digests


class VersionQueries(QueryGroup):
    @read_transaction
    def list_page(
        self,
        tx: Transaction,
        agent: str | None = None,
        url: str | None = None,
        *,
        after: int | None = None,
        before: int | None = None,
        until: float | None = None,
        limit: int | None = 100,
        newest_first: bool = False,
    ) -> list[VersionMetadata]:
        """Return up to `limit` versions ordered by id, filtered by `agent` and page `url` if those are set.

        `after` and `before` are exclusive ids; `until` is an inclusive time.
        """
        query = _select_metadata(tx)
        if agent is not None and url is not None:
            query = query.where(
                versions.c.page == compute_hash_id(get_agent_id(tx, agent), sanitize_text(url))
            )
        elif agent is not None:
            query = query.where(versions.c.agent == get_agent_id(tx, agent))
        elif url is not None:
            query = query.where(versions.c.url == sanitize_text(url))
        if after is not None:
            query = query.where(versions.c.id > after)
        if before is not None:
            query = query.where(versions.c.id < before)
        if until is not None:
            query = query.where(versions.c.at <= until)
        order = versions.c.id.desc() if newest_first else versions.c.id
        return [VersionMetadata(*row) for row in tx.fetch_rows(query.order_by(order).limit(limit))]

    @read_transaction
    def get_metadata(self, tx: Transaction, ids: Collection[int]) -> dict[int, VersionMetadata]:
        """Return the metadata by version id, omitting the `ids` that have been pruned."""
        return {
            row[0]: VersionMetadata(*row)
            for row in tx.fetch_rows_in(_select_metadata(tx), versions.c.id, ids)
        }

    @read_transaction
    def load_bodies(self, tx: Transaction, ids: Collection[int]) -> dict[int, bytes]:
        """Return the bodies by version id, omitting the `ids` that have been pruned.

        Loading the versions of one page in one call is faster, because they share a delta chain.
        """
        rows = tx.fetch_rows_in(tx.select(versions, "id", "blob"), versions.c.id, ids)
        contents = blobs.load_blobs(tx, {digest for _, digest in rows})
        return {version_id: contents[digest] for version_id, digest in rows}

    @read_transaction
    def list_ids(self, tx: Transaction) -> list[int]:
        return list(tx.fetch_column(tx.select(versions, "id").order_by(versions.c.id)))

    @read_transaction
    def count(self, tx: Transaction, through_id: int | None = None) -> int:
        """Return the number of versions, up to and including `through_id` if set. Only pruning lowers it."""
        query = tx.select(versions, func.count())
        return int(tx.fetch_scalar(query if through_id is None else query.where(versions.c.id <= through_id)))

    @read_transaction
    def get_deletion_count(self, tx: Transaction) -> int:
        """Return the number of versions ever pruned, which is a cheap way to detect pruning."""
        return tx.get_counter(DELETION_COUNTER)

    @read_transaction
    def get_last_id(self, tx: Transaction) -> int:
        return tx.get_last_id(versions)


def _select_metadata(tx: Transaction) -> SelectQuery:
    columns = ("at", "source_url", "url", "content_type", "encoding", "size", "blob")
    return tx.select(versions, "id", select_agent_name(tx, versions), *columns)
