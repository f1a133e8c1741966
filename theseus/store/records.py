"""Queries about current records."""

import re
from collections.abc import Collection, Iterator, Sequence
from operator import itemgetter

from sqlalchemy import func

from theseus.store import blobs
from theseus.store.agents import find_agent_ids, get_agent_id
from theseus.store.codec import compute_hash_id, decode_json, decode_key
from theseus.store.database import QueryGroup, read_transaction
from theseus.store.errors import CorruptDataError
from theseus.store.model import Fields, StoredRecord
from theseus.store.query_results import RecordEntry
from theseus.store.schema import records, sources
from theseus.store.transaction import AnyRow, SelectQuery, Transaction

_PAGE_SIZE = 5_000
_PLAIN_ASCII = re.compile(r"[a-z0-9 .,:/@-]+")
_COLUMNS = ("fields", "blob", "key", "wanted", "present", "first_seen", "last_changed")


def load_source_records(tx: Transaction, source_id: int) -> dict[str, StoredRecord]:
    """Return the records of the start URL with `source_id`, by key, in first-seen order."""
    # Sort in Python, because the database would copy every row to sort it.
    query = tx.select(records, *_COLUMNS, "notes", "position", source=source_id)
    rows = sorted(tx.fetch_rows(query), key=itemgetter(-1))
    records_by_key = {}
    for fields, row in zip(_decode_fields(tx, rows), rows, strict=True):
        _, _, encoded_key, matches_filter, present, first_seen, last_changed, notes, _ = row
        key = decode_key(encoded_key)
        records_by_key[key] = StoredRecord(
            key=key,
            fields=fields,
            matches_filter=matches_filter,
            present=present,
            notes=decode_json(notes) if notes else {},
            first_seen=first_seen,
            last_changed=last_changed,
        )
    return records_by_key


def _decode_fields(tx: Transaction, rows: Sequence[AnyRow]) -> list[Fields]:
    blob_contents = blobs.load_blobs(tx, {row[1] for row in rows if row[1]})
    return [decode_json(blob_contents[row[1]] if row[1] else row[0]) for row in rows]


def _build_entries(tx: Transaction, rows: Sequence[AnyRow]) -> list[RecordEntry]:
    source_ids = {row[-1] for row in rows}
    urls = tx.fetch_mapping(tx.select(sources, "id", "url"), sources.c.id, source_ids)
    if len(urls) < len(source_ids):
        raise CorruptDataError
    entries = []
    for fields, row in zip(_decode_fields(tx, rows), rows, strict=True):
        _, _, key, matches_filter, present, first_seen, last_changed, *_, position, source_id = row
        entries.append(
            RecordEntry(
                url=urls[source_id],
                key=decode_key(key),
                fields=fields,
                matches_filter=matches_filter,
                present=present,
                first_seen=first_seen,
                last_changed=last_changed,
                position=position,
            )
        )
    return entries


class RecordQueries(QueryGroup):
    """Unless `everything` is true, queries return only records with `present` and `matches_filter` set."""

    @read_transaction
    def list_page(
        self,
        tx: Transaction,
        agent: str,
        *,
        everything: bool = False,
        key: str | None = None,
        sort: str | None = None,
        descending: bool = False,
        after: int = 0,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[RecordEntry]:
        """Return records of `agent` in first-seen order, or sorted by the field `sort` with nulls last.

        `after` is a `RecordEntry.position`. Unlike `offset`, it does not scan the skipped rows.
        """
        agent_id = get_agent_id(tx, agent)
        query = _select_ordered(tx, everything, sort, descending)
        if key is None:
            query = query.where(records.c.agent == agent_id)
        else:
            source_query = tx.select(sources, "id", agent=agent_id)
            query = query.where(
                records.c.source.in_(source_query), records.c.key_hash == compute_hash_id(agent_id, key)
            )
        if after:
            query = query.where(records.c.position > after)
        return _build_entries(tx, tx.fetch_rows(query.offset(offset).limit(limit)))

    @read_transaction
    def get_single_records(self, tx: Transaction, names: Collection[str]) -> dict[str, RecordEntry]:
        """Return the current record by agent name. Each agent in `names` must have at most one."""
        names_by_id = {agent_id: name for name, agent_id in find_agent_ids(tx, names).items()}
        query = _filter_current(
            tx.select(records, *_COLUMNS, "agent", "position", "source"), everything=False
        )
        rows = tx.fetch_rows_in(query, records.c.agent, names_by_id)
        return {
            names_by_id[row.agent]: record for row, record in zip(rows, _build_entries(tx, rows), strict=True)
        }

    @read_transaction
    def search(
        self,
        tx: Transaction,
        agent: str,
        text: str,
        *,
        everything: bool = False,
        sort: str | None = None,
        descending: bool = False,
        offset: int = 0,
        limit: int = 100,
    ) -> tuple[list[RecordEntry], int]:
        """Return a page of the records with `text` in a value (ignoring case), and the match count."""
        query = _select_ordered(tx, everything, sort, descending).where(
            records.c.agent == get_agent_id(tx, agent)
        )
        text = text.lower()
        # The databases' case folding agrees only on ASCII, so SQL is just a prefilter.
        if ascii_substring := max(_PLAIN_ASCII.findall(text), key=len, default=""):
            query = query.where(records.c.fields.icontains(ascii_substring) | records.c.blob.is_not(None))
        rows = tx.fetch_rows(query)
        matches = [
            row
            for row, fields in zip(rows, _decode_fields(tx, rows), strict=True)
            if _contains_text(fields, text)
        ]
        return _build_entries(tx, matches[offset : offset + limit]), len(matches)

    def stream(self, agent: str, *, everything: bool = False) -> Iterator[RecordEntry]:
        """Yield all records of `agent` in first-seen order, using one transaction per page."""
        after = 0
        while page := self.list_page(agent, everything=everything, after=after, limit=_PAGE_SIZE):
            yield from page
            after = page[-1].position

    @read_transaction
    def count(self, tx: Transaction, agent: str, *, everything: bool = False) -> int:
        return int(
            tx.fetch_scalar(
                _filter_current(tx.select(records, func.count(), agent=get_agent_id(tx, agent)), everything)
            )
        )


def _filter_current(query: SelectQuery, everything: bool) -> SelectQuery:
    return query if everything else query.where(records.c.wanted, records.c.present)


def _select_ordered(tx: Transaction, everything: bool, sort: str | None, descending: bool) -> SelectQuery:
    query = _filter_current(tx.select(records, *_COLUMNS, "position", "source"), everything)
    if sort is None:
        return query.order_by(records.c.position.desc() if descending else records.c.position)
    field = tx.backend.extract_json_field(records.c.fields, sort)
    return query.order_by((field.desc() if descending else field).nulls_last(), records.c.position)


def _contains_text(value: object, text: str) -> bool:
    if isinstance(value, dict | list):
        return any(
            _contains_text(item, text) for item in (value.values() if isinstance(value, dict) else value)
        )
    return value is not None and text in str(value).lower()
