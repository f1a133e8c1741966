"""Encoding each page's rows for storage and transfer, and combining them into the program's result."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import msgspec

from theseus.extraction.program import Program
from theseus.extraction.reuse.blackboxes import BlackboxRunner
from theseus.extraction.reuse.engine import EvaluationTask, ReuseEngine
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.spans import (
    DocumentSpan,
    ExcerptDocument,
    Row,
    Span,
    TextDocument,
    get_row_sort_key,
    to_result_value,
)
from theseus.extraction.xlog.evaluate import Tables, evaluate

_ROWS_PER_CHUNK = 10_000

_encode_lines = msgspec.json.Encoder().encode_lines


def encode_page_rows(program: Program, page: TextDocument, tables: Tables) -> bytes:
    """Encode the result rows of `page` as JSON lines.

    If rules join across pages, encode the relations that those rules read instead, as MessagePack.
    """
    placement = program.placement
    if not placement.exports:
        return b"".join(_iter_json_chunks(program, tables[program.result_relation].rows))
    relations = [[list(map(_export_value, row)) for row in tables[name].rows] for name in placement.exports]
    text = page.text if placement.needs_text else None
    return msgspec.msgpack.encode((text, page.has_block_lines, relations))


def iter_result_lines(
    program: Program, pages: Iterable[tuple[str, bytes]], runner: BlackboxRunner
) -> Iterator[bytes]:
    """Yield the result as chunks of JSON lines. `pages` has each page's name and `encode_page_rows`."""
    if program.placement.per_page and not program.placement.exports:
        yield from (encoded_rows for _, encoded_rows in pages)
        return
    tables = program.create_tables()
    for name, encoded_rows in pages:
        if program.placement.exports:
            _import_relations(program, name, encoded_rows, tables)
    stage = program.across_pages
    plan = ReusePlan(cached_units=frozenset(unit.key for unit in stage.units))
    ReuseEngine(stage.units, plan, runner).run_tasks([EvaluationTask(evaluate(stage.strata, tables))])
    yield from _iter_json_chunks(program, tables[program.result_relation].rows)


def _iter_json_chunks(program: Program, rows: list[Row]) -> Iterator[bytes]:
    columns = program.columns
    for chunk in batched(sorted(rows, key=get_row_sort_key), _ROWS_PER_CHUNK, strict=False):
        yield _encode_lines([dict(zip(columns, map(to_result_value, row), strict=True)) for row in chunk])


def _export_value(value: Any) -> Any:
    if isinstance(value, Span):
        return value.start, value.end, None if isinstance(value, DocumentSpan) else value.text
    return value


def _import_relations(program: Program, page_name: str, encoded_rows: bytes, tables: Tables) -> None:
    text, has_block_lines, relations = msgspec.msgpack.decode(encoded_rows)
    page = (
        ExcerptDocument(page_name)
        if text is None
        else TextDocument(page_name, text, has_block_lines=has_block_lines)
    )

    def import_value(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        start, end, excerpt = value
        if isinstance(page, ExcerptDocument) and excerpt is not None:
            page.texts[start, end] = excerpt
        return (DocumentSpan if excerpt is None else Span)(page, start, end)

    for relation, rows in zip(program.placement.exports, relations, strict=True):
        tables[relation].add((tuple(map(import_value, row)) for row in rows), relation.partition("#")[0])
