"""Writing check results: many commits in one transaction, with a few statements per table."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Text, cast, func

from theseus.store import outbox, schema, tables, versions
from theseus.store.agents import update_agent_rows
from theseus.store.blobs import BlobBuffer, compress
from theseus.store.codec import compute_hash_id, encode_json, encode_key, sanitize_text
from theseus.store.model import Commit, Fields, StoredEvent, StoredRecord
from theseus.store.transaction import Transaction

MIN_BLOB_SIZE = 2048
"""Encoded fields of at least this many bytes are stored as a blob, which records and events share."""

PARSE_RESULTS_NAME = ""
"""The name under which `Commit.parse_results` is stored among a start URL's state blobs."""

_MAX_EXCERPT_LENGTH = 100

CommitsBySourceId = dict[int, Commit]


def apply_commits(tx: Transaction, commits: Sequence[Commit]) -> list[bool]:
    """Write each commit whose `source.run_number` still equals the stored one; return which were written."""
    source_ids = [compute_hash_id(commit.agent_id, commit.source.url) for commit in commits]
    run_numbers = _get_run_numbers(tx, source_ids)
    accepted: CommitsBySourceId = {}
    applied = []
    for source_id, commit in zip(source_ids, commits, strict=True):
        is_current = source_id not in accepted and run_numbers.get(source_id, 0) == commit.source.run_number
        applied.append(is_current)
        if is_current:
            accepted[source_id] = commit
    _write_sources(tx, accepted)
    _delete_records(tx, accepted)
    writer = _ContentWriter(tx, accepted)
    writer.write_versions()
    writer.write_records()
    writer.write_events()
    writer.write_state_blobs()
    writer.blobs.flush(tx)
    outbox.enqueue_items(tx, list(accepted.values()))
    for commit in accepted.values():
        if commit.table_writes:
            tables.apply_table_writes(tx, commit.agent_id, commit.table_writes)
    segments = {
        digest: (digest, commit.at, data)
        for commit in accepted.values()
        for digest, data in commit.segments.items()
    }
    tx.upsert(schema.segments, list(segments.values()))
    return applied


def _get_run_numbers(tx: Transaction, source_ids: Sequence[int]) -> dict[int, int]:
    # Aggregate into one text row, because the SQLite driver releases the GIL for every row it fetches.
    sources = schema.sources
    pairs = func.aggregate_strings(cast(sources.c.id, Text) + " " + cast(sources.c.run, Text), " ")
    rows = tx.fetch_rows_in(tx.select(sources, pairs), sources.c.id, source_ids)
    numbers = [int(number) for (text,) in rows for number in (text or "").split()]
    return dict(zip(numbers[::2], numbers[1::2], strict=True))


def _write_sources(tx: Transaction, commits: CommitsBySourceId) -> None:
    rows = []
    for source_id, commit in commits.items():
        source = commit.source
        status = (source.record_count, source.failure_count, source.cause and sanitize_text(source.cause))
        rows.append((source_id, commit.agent_id, source.url, source.run_number + 1, source.state, *status))
    tx.upsert(schema.sources, rows, immutable_columns=("agent", "url"))


def _delete_records(tx: Transaction, commits: CommitsBySourceId) -> None:
    for source_id, commit in commits.items():
        if commit.deleted_keys:
            key_hashes = [compute_hash_id(commit.agent_id, key) for key in commit.deleted_keys]
            tx.execute_in(tx.delete(schema.records, source=source_id), schema.records.c.key_hash, key_hashes)


class _ContentWriter:
    """Writes the rows that may contain large values, and chooses a delta base for each new blob."""

    def __init__(self, tx: Transaction, commits: CommitsBySourceId) -> None:
        self.tx = tx
        self.commits = commits
        self.blobs = BlobBuffer()
        self._base_digests: dict[int, bytes] = {}
        """By source id, the blob of the commit's only page or record: a good base for its parse results."""

    def write_versions(self) -> None:
        entries = [
            (source_id, commit, page)
            for source_id, commit in self.commits.items()
            for page in commit.versions
        ]
        pages = [(commit.agent_id, commit.source.url, commit.at, page) for _, commit, page in entries]
        digests = versions.add_versions(self.tx, self.blobs, pages)
        for (source_id, commit, _), digest in zip(entries, digests, strict=True):
            if len(commit.versions) == 1:
                self._base_digests[source_id] = digest

    def write_records(self) -> None:
        tx, records = self.tx, schema.records
        commits = {source_id: commit for source_id, commit in self.commits.items() if commit.upserted_records}
        if not commits:
            return
        blob_query = tx.select(records, "source", "key_hash", "blob").where(records.c.blob.is_not(None))
        existing_ids = [source_id for source_id, commit in commits.items() if commit.source.run_number]
        bases = {
            (source_id, key_hash): blob
            for source_id, key_hash, blob in tx.fetch_rows_in(blob_query, records.c.source, existing_ids)
        }
        positions = iter(
            tx.allocate_ids(records, sum(len(commit.upserted_records) for commit in commits.values()))
        )
        # A new source's rows need no upsert, which on PostgreSQL is much slower than COPY.
        inserted_rows: list[tuple[Any, ...]] = []
        upserted_rows: list[tuple[Any, ...]] = []
        for source_id, commit in commits.items():
            rows = upserted_rows if commit.source.run_number else inserted_rows
            is_single_record = len(commit.upserted_records) == 1
            page_digest = self._base_digests.get(source_id) if is_single_record else None
            records_by_hash = {
                compute_hash_id(commit.agent_id, record.key): record for record in commit.upserted_records
            }
            for key_hash, record in records_by_hash.items():
                text, blob = self._encode_fields(record.fields, bases.get((source_id, key_hash), page_digest))
                if blob and is_single_record:
                    self._base_digests[source_id] = blob
                rows.append(
                    (
                        source_id,
                        key_hash,
                        commit.agent_id,
                        next(positions),
                        *_build_record_row(record, text, blob),
                    )
                )
        tx.insert(records, inserted_rows)
        tx.upsert(records, upserted_rows, immutable_columns=("agent", "position", "key"))

    def write_events(self) -> None:
        events = [(commit.agent_id, event) for commit in self.commits.values() for event in commit.events]
        event_ids = self.tx.insert_with_ids(schema.events, [self._build_event_row(*pair) for pair in events])
        for event_id, (_, event) in zip(event_ids, events, strict=True):
            event.id = event_id
        counted = [(agent_id, event) for agent_id, event in events if event.reported or event.suppressed]
        with update_agent_rows(self.tx, {agent_id for agent_id, _ in counted}) as rows:
            for agent_id, event in counted:
                if event.reported:
                    rows[agent_id].unread += 1
                    rows[agent_id].last_event_at = event.at
                else:
                    rows[agent_id].suppressed += 1

    def _build_event_row(self, agent_id: int, event: StoredEvent) -> tuple[Any, ...]:
        previous, previous_blob = self._encode_fields(event.previous, None)
        record, record_blob = self._encode_fields(event.record, previous_blob)
        return (
            agent_id,
            event.event,
            event.at,
            event.reported,
            compute_hash_id(agent_id, event.key),
            encode_key(event.key),
            sanitize_text(event.url),
            record,
            record_blob,
            previous,
            previous_blob,
            *self._encode_fields(event.diff, None),
            sanitize_text(event.suppressed) if event.suppressed else None,
            event.summary and sanitize_text(event.summary),
        )

    def _encode_fields(
        self, fields: Fields | list[Fields] | None, base: bytes | None
    ) -> tuple[str | None, bytes | None]:
        """Return (JSON text, None) for small `fields`, or (None, blob digest) from MIN_BLOB_SIZE bytes on."""
        if fields is None:
            return None, None
        encoded = encode_json(fields)
        if len(encoded) < MIN_BLOB_SIZE:
            return encoded.decode(), None
        return None, self.blobs.add(encoded, base)

    def write_state_blobs(self) -> None:
        tx, table = self.tx, schema.kept
        rows = []
        for source_id, commit in self.commits.items():
            state_blobs = (
                commit.state_blobs
                if commit.parse_results is None
                else {**commit.state_blobs, PARSE_RESULTS_NAME: commit.parse_results}
            )
            for name, data in state_blobs.items():
                if data is None:
                    tx.execute(tx.delete(table, source=source_id, name=name))
                else:
                    base = self._base_digests.get(source_id) if len(data) >= MIN_BLOB_SIZE else None
                    rows.append(
                        (source_id, name, base, compress(data, base and self.blobs.get_content(base)))
                    )
        tx.upsert(table, rows)


def _build_record_row(record: StoredRecord, text: str | None, blob: bytes | None) -> tuple[Any, ...]:
    return (
        record.matches_filter,
        record.present,
        record.first_seen,
        record.last_changed,
        encode_key(record.key),
        text or build_excerpt(record.fields),
        blob,
        encode_json(record.notes).decode() if record.notes else None,
    )


def build_excerpt(fields: Fields) -> str:
    """Return JSON of the scalar `fields`, with text truncated, to sort a record that is stored as a blob."""
    excerpt = {
        name: value[:_MAX_EXCERPT_LENGTH] if isinstance(value, str) else value
        for name, value in fields.items()
        if not isinstance(value, list | dict)
    }
    return encode_json(excerpt).decode()
