"""Rewriting an agent's stored data to remove secrets, while its ids, history and pending alerts are kept."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Table, func, union

from theseus.config.credentials import redact_url_credentials
from theseus.config.secrets import SecretMask
from theseus.store import blobs, schema
from theseus.store.backend import split_into_chunks
from theseus.store.codec import compute_hash_id, decode_json, decode_key, encode_json, encode_key
from theseus.store.commit import PARSE_RESULTS_NAME, build_excerpt
from theseus.store.model import LOGIN_STATE_NAME
from theseus.store.pruning import collect_unreferenced_blobs
from theseus.store.store import Store
from theseus.store.transaction import Transaction

_ROW_CHUNK_SIZE = 500
_BLOB_CHUNK_SIZE = 20

Row = dict[str, Any]


@dataclass(frozen=True)
class Redaction:
    agent_id: int
    mask: SecretMask
    start_urls: Mapping[str, str]
    """The new form of each stored start URL. Two of them must not have the same new form."""


def list_start_urls(store: Store, agent_id: int) -> list[str]:
    """Return every start URL in the agent's history, including those that it no longer watches."""
    columns = (schema.sources.c.url, schema.events.c.url, schema.versions.c.source_url)

    def read_urls(tx: Transaction) -> list[str]:
        queries = (tx.select(column.table, column, agent=agent_id) for column in columns)
        return sorted(tx.connection.scalars(union(*queries)))

    return store.database.read(read_urls)


def redact_history(store: Store, redaction: Redaction) -> bool:
    """Apply `redaction` in one transaction, and return whether any row changed.

    The old values remain in the database's free space until `erase_deleted_data` is called.
    """
    return store.database.write(lambda tx: _HistoryRewriter(tx, redaction).rewrite_tables())


def erase_deleted_data(store: Store) -> None:
    """Remove every trace of deleted and overwritten rows from the database's files."""
    collect_unreferenced_blobs(store.database)
    store.database.run_maintenance(store.database.backend.erase_free_space)


class _HistoryRewriter:
    def __init__(self, tx: Transaction, redaction: Redaction) -> None:
        self._tx = tx
        self._agent_id, self._mask, self._start_urls = (
            redaction.agent_id,
            redaction.mask,
            redaction.start_urls,
        )
        self._source_ids = {
            compute_hash_id(self._agent_id, old): compute_hash_id(self._agent_id, new)
            for old, new in redaction.start_urls.items()
        }
        self._new_blobs: dict[bytes, tuple[bytes, int]] = {}
        """By old digest, the digest and the size of each blob that changed."""
        self._has_changed = False

    def rewrite_tables(self) -> bool:
        tx, agent_id = self._tx, self._agent_id
        self._rewrite_blobs(schema.versions.c.blob, self._mask.update_references, schema.versions.c.page)
        for column in (schema.records.c.blob, *schema.events.c["record_blob", "previous_blob", "diff_blob"]):
            self._rewrite_blobs(column, self._convert_json_bytes, column.table.c.key_hash)
        source_ids = tx.select(schema.sources, "id", agent=agent_id)
        route_ids = tx.select(schema.routes, "id", agent=agent_id)
        for column, condition, convert_row in (
            (schema.kept.c.source, schema.kept.c.source.in_(source_ids), self._convert_state_blob),
            (schema.outbox.c.id, schema.outbox.c.route.in_(route_ids), self._convert_outbox_item),
            (schema.batches.c.id, schema.batches.c.route.in_(route_ids), self._convert_batch),
        ):
            self._rewrite_rows(column, condition, convert_row)
        for column, convert_row in (
            (schema.records.c.position, self._convert_record),
            (schema.sources.c.id, self._convert_source),
            (schema.events.c.id, self._convert_event),
            (schema.versions.c.id, self._convert_version),
            (schema.table_rows.c.id, partial(self._convert_json_columns, ["fields"])),
            (schema.runs.c.slot, self._convert_run),
            (schema.figures.c.slot, self._convert_metrics),
        ):
            self._rewrite_rows(column, column.table.c.agent == agent_id, convert_row)
        self._delete_segments()
        return self._has_changed

    def _rewrite_rows(
        self, index_column: Any, condition: ColumnElement[bool], convert_row: Callable[[Row], Row]
    ) -> None:
        """Update the rows that match `condition` with the values that `convert_row` returns."""
        tx, table = self._tx, index_column.table
        key_names = [column.name for column in table.primary_key][1:]
        for rows in self._read_rows(table, index_column, condition):
            new_rows = []
            for row in rows:
                if (new_row := row | convert_row(row)) == row:
                    continue
                new_rows.append(tuple(new_row.values()))
                if any(new_row[name] != row[name] for name in key_names):
                    tx.execute(tx.delete(table, **{name: row[name] for name in key_names}))
            tx.upsert(table, new_rows)
            self._has_changed |= bool(new_rows)

    def _read_rows(
        self, table: Table, index_column: Any, condition: ColumnElement[bool]
    ) -> Iterator[list[Row]]:
        tx = self._tx
        indexes = sorted(set(tx.fetch_column(tx.select(table, index_column).where(condition))))
        query = tx.select(table, *list(table.c)[1:]).where(condition)
        for chunk in split_into_chunks(indexes, _ROW_CHUNK_SIZE):
            yield [row._asdict() for row in tx.fetch_rows_in(query, index_column, chunk)]

    def _rewrite_blobs(self, column: Any, convert: Callable[[bytes], bytes], group_column: Any) -> None:
        """Store the converted blobs of `column`. Those of one `group_column` value form a delta chain."""
        tx, base = self._tx, None
        query = tx.select(column.table, column, agent=self._agent_id).where(column.is_not(None))
        digests = dict.fromkeys(tx.fetch_column(query.order_by(group_column, list(column.table.c)[1])))
        for chunk in split_into_chunks(list(digests), _BLOB_CHUNK_SIZE):
            buffer, contents = blobs.BlobBuffer(), blobs.load_blobs(tx, chunk)
            for digest in chunk:
                if (content := convert(contents[digest])) != contents[digest]:
                    base = buffer.add(content, base)
                    self._new_blobs[digest] = base, len(content)
            buffer.flush(tx)

    def _delete_segments(self) -> None:
        """Delete the cached extraction results that contain a secret. They are computed again on demand."""
        tx, segments = self._tx, schema.segments
        # Segments are shared, so only the agents that have stored a reuse state can have written any.
        sources = tx.select(schema.sources, "id", agent=self._agent_id)
        query = tx.select(schema.kept, func.count()).where(schema.kept.c.source.in_(sources))
        if tx.fetch_scalar(query.where(schema.kept.c.name.not_in([PARSE_RESULTS_NAME, LOGIN_STATE_NAME]))):
            digests = [
                digest
                for rows in tx.stream_rows(tx.select(segments, "digest", "data"))
                for digest, data in rows
                if self._mask.seal(data) != data
            ]
            self._has_changed |= bool(tx.execute_in(tx.delete(segments), segments.c.digest, digests))

    def _convert_source(self, row: Row) -> Row:
        return {
            "id": self._source_ids.get(row["id"], row["id"]),
            "url": self._start_urls.get(row["url"], row["url"]),
            "state": self._convert_marked_json(row["state"]),
            "cause": self._convert_message(row["cause"]),
        }

    def _convert_state_blob(self, row: Row) -> Row:
        base = row["base"] and blobs.load_blobs(self._tx, [row["base"]])[row["base"]]
        new_data = data = blobs.decompress(row["data"], base)
        if row["name"] == PARSE_RESULTS_NAME:
            new_data = self._convert_marked_json(data)
        elif row["name"] != LOGIN_STATE_NAME and (unsealed := self._mask.unseal(data)) is not None:
            new_data = self._mask.seal(unsealed)
        values = {"source": self._source_ids.get(row["source"], row["source"])}
        if new_data == data and self._mask.redact(base) == base:
            return values
        return values | {"base": None, "data": blobs.compress(new_data)}

    def _convert_record(self, row: Row) -> Row:
        values = {"source": self._source_ids.get(row["source"], row["source"]), **self._convert_key(row)}
        if row["blob"] in self._new_blobs:
            # The excerpt is truncated, so it may end inside a secret.
            digest = self._new_blobs[row["blob"]][0]
            fields = decode_json(blobs.load_blobs(self._tx, [digest])[digest])
            values |= {"blob": digest, "fields": build_excerpt(fields)}
        return self._convert_json_columns(["fields", "notes"], row) | values

    def _convert_event(self, row: Row) -> Row:
        values = self._convert_json_columns(["record", "previous", "diff"], row) | self._convert_key(row)
        for name in ("record_blob", "previous_blob", "diff_blob"):
            values[name] = self._new_blobs.get(row[name], (row[name],))[0]
        return values | {
            "url": self._start_urls.get(row["url"], row["url"]),
            "summary": self._convert_message(row["summary"]),
        }

    def _convert_version(self, row: Row) -> Row:
        url = self._convert_text(row["url"])
        blob, size = self._new_blobs.get(row["blob"], (row["blob"], row["size"]))
        return {
            "page": compute_hash_id(self._agent_id, url),
            "source_url": self._start_urls.get(row["source_url"], row["source_url"]),
            "url": url,
            "blob": blob,
            "size": size,
        }

    def _convert_outbox_item(self, row: Row) -> Row:
        return self._convert_json_columns(["payload"], row)

    def _convert_batch(self, row: Row) -> Row:
        return {"error": self._convert_message(row["error"])}

    def _convert_run(self, row: Row) -> Row:
        return {"notes": encode_json(list(map(self._convert_message, decode_json(row["notes"])))).decode()}

    def _convert_metrics(self, row: Row) -> Row:
        data = blobs.decompress(row["data"])
        return (
            {} if (new_data := self._convert_json_bytes(data)) == data else {"data": blobs.compress(new_data)}
        )

    def _convert_key(self, row: Row) -> Row:
        key = self._convert_text(decode_key(row["key"]))
        return {"key": encode_key(key), "key_hash": compute_hash_id(self._agent_id, key)}

    def _convert_json_columns(self, names: Collection[str], row: Row) -> Row:
        return {name: row[name] and self._convert_json_bytes(row[name].encode()).decode() for name in names}

    def _convert_json_bytes(self, encoded: bytes) -> bytes:
        value = decode_json(encoded)
        return (
            encoded if (new_value := self._mask.update_references(value)) == value else encode_json(new_value)
        )

    def _convert_marked_json(self, marked: bytes) -> bytes:
        return self._mask.replace_with_markers(self._mask.restore_from_markers(marked))

    def _convert_text(self, text: str) -> str:
        """A start URL, which may be the key of a page or a record, keeps even its public variables."""
        return self._start_urls.get(text) or str(self._mask.update_references(text))

    def _convert_message(self, text: str | None) -> str | None:
        return text and redact_url_credentials(self._mask.redact(text))
