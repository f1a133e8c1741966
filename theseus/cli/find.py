"""`theseus find`: query every stored page version and indexed file."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from theseus.cli import options
from theseus.cli.event_output import format_local_time
from theseus.cli.options import TIME_HELP, parse_time_option, resolve_row_limit, validate_output_format
from theseus.cli.output import StyledSpan, TextStyle, print_csv, print_json_lines, print_line, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import open_current_workspace
from theseus.errors import InputError, TheseusError
from theseus.formatting import format_count
lazy from theseus.index import Match, Matches, Query
lazy from theseus.index.files.text_extraction import extract_file_text
lazy from theseus.workspace.model import format_timestamp
lazy from theseus.workspace.search import WorkspaceSearch, serialize_match

_MAX_EXCERPT_PART_LENGTH = 240
_EXCERPT_STYLES: dict[str, TextStyle] = {"context": "dim", "match": "bold", "value": "green"}
_WHITESPACE = re.compile(r"\s+")
# Many matches share the timestamps of a few versions.
_format_time_cached = lru_cache(format_local_time)


@click.command
@click.argument("words", nargs=-1, metavar="QUERY")
@click.option("--agent", "-a", "agents", multiple=True, metavar="NAME", help="Only this agent's pages.")
@click.option("--since", metavar="WHEN", help=f"Only text present at or after this time. {TIME_HELP}")
@click.option("--until", metavar="WHEN", help="Only text present at or before this time.")
@options.limit
@click.option(
    "--context", type=click.IntRange(0, 10000), default=6, metavar="N", help="Tokens to show on each side."
)
@click.option(
    "--example",
    "-e",
    "examples",
    multiple=True,
    metavar="VALUE",
    help="Propose a query that finds this value.",
)
@click.option(
    "--sample", metavar="FILE|URL", help="The file or stored page that contains the examples. Default: any."
)
@options.as_csv
@options.as_json
@options.db
def command(
    words: Sequence[str],
    agents: Sequence[str],
    since: str | None,
    until: str | None,
    limit: int | None,
    context: int,
    examples: Sequence[str],
    sample: str | None,
    as_csv: bool,
    as_json: bool,
    db: str | None,
) -> None:
    """Find a pattern in every stored version of every page, and in indexed files.

    \b
    theseus find 'free shipping'                            a phrase
    theseus find 'price $ #Find[1]'                         the token after it
    theseus find 'by #Find:author[1,4] on'                  one to four tokens, named
    theseus find 'from #Find[1] subject @Princeton <-5,2>'  only near a focus
    theseus find --example 289.00 --sample page.html        propose a query
    """
    # Importing NumPy starts one BLAS thread per core, which a search never uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if bool(words) == bool(examples) or (sample and not examples):
        raise InputError(
            "give either a query, in single quotes, or --example VALUE. See: theseus find --help"
        )
    validate_output_format(as_json, as_csv)
    # In an ASCII locale, non-ASCII bytes in arguments arrive as surrogate escapes.
    text = " ".join(words).encode(errors="surrogateescape").decode(errors="replace")
    query = Query(text) if words else None
    is_text_output = not (as_json or as_csv)
    start_time, end_time = parse_time_option(since, "--since"), parse_time_option(until, "--until")
    with open_current_workspace(db) as reader:
        search = reader.search
        if query is None:
            query = _propose_query(search, examples, sample, as_json=as_json)
            if as_json or search.is_empty():
                return
        with show_progress("Indexing") as on_progress:
            matches = search.find(
                query,
                agent=agents or None,
                since=start_time,
                until=end_time,
                limit=resolve_row_limit(limit) if is_text_output else limit or None,
                context=context if is_text_output else 0 if as_csv else None,
                progress=on_progress,
            )
        if not matches and search.is_empty():
            print_stderr("There is nothing to search here yet. Run an agent, or: theseus index DIRECTORY")
        elif as_json:
            _print_json(matches)
        elif as_csv:
            _print_csv(query, matches)
        else:
            _print_text(matches)


def _propose_query(
    search: WorkspaceSearch, values: Sequence[str], sample: str | None, *, as_json: bool
) -> Query:
    """Print queries that would find `values` in `sample`, and return the best one."""
    proposals = search.propose(values, _read_sample_text(search, sample) if sample else None)
    if as_json:
        print_json_lines(
            {"query": proposal.query.text, "in_sample": proposal.in_sample, "total": proposal.total}
            for proposal in proposals
        )
        return proposals[0].query
    for index, (query, in_sample, total) in enumerate(proposals):
        sample_values = [_abbreviate_text(" | ".join(captures)) for captures in in_sample[:8]] + ["…"] * (
            len(in_sample) > 8
        )
        print_stderr("Or: " if index else "Try: ", (f"theseus find {shlex.quote(query.text)}", "bold"))
        print_stderr(
            (f"  {total:,} in the index, {len(in_sample):,} in the sample: ", "dim"), "; ".join(sample_values)
        )
    print_stderr()
    return proposals[0].query


def _read_sample_text(search: WorkspaceSearch, sample: str) -> str:
    if "://" not in sample and Path(sample).is_file():
        try:
            return "".join(extract_file_text(sample))
        except TheseusError as error:
            raise InputError(str(error), file=sample) from None
    if (text := search.get_text(sample)) is None:
        raise InputError(
            f'"{sample}" is neither a file nor a stored page. Save the page, or run an agent on it.'
        )
    return text


def _print_json(matches: Matches) -> None:
    print_json_lines(map(serialize_match, matches))


def _print_csv(query: Query, matches: Matches) -> None:
    def build_row(match: Match) -> dict[str, Any]:
        gone_by = None if match.gone_by is None else format_timestamp(match.gone_by)
        columns = {"source": match.source, **serialize_match(match), "gone_by": gone_by, "match": match.text}
        del columns["values"]
        return query.build_record(columns, match.values)

    print_csv(list(map(build_row, matches)))


def _print_text(matches: Matches) -> None:
    for (source, document), document_matches in groupby(
        matches, lambda match: (match.source, match.document)
    ):
        spans = (
            span
            for match in document_matches
            for span in ("\n  ", _format_seen_period(match), "  ", *_iter_excerpt_spans(match))
        )
        print_line((document, "cyan"), (f"  {source}", "dim"), *spans)
    suffix = "; --limit 0 shows all" if matches.total > len(matches) else ""
    prefix = f"{len(matches):,} of " if suffix else ""
    print_stderr(f"{prefix}{format_count(matches.total, 'match', 'matches')}{suffix}")


def _format_seen_period(match: Match) -> StyledSpan:
    period = " to ".join(map(_format_time_cached, dict.fromkeys((match.first_seen, match.last_seen))))
    return (
        period
        if match.gone_by is None
        else (f"{period} (gone by {_format_time_cached(match.gone_by)})", "yellow")
    )


def _iter_excerpt_spans(match: Match) -> Iterator[StyledSpan]:
    for text, kind in match.excerpt:
        # Brackets mark a value where there is no colour, as in a pipe.
        yield (
            f"[{_abbreviate_text(text)}]" if kind == "value" else _abbreviate_text(text),
            _EXCERPT_STYLES[kind],
        )


def _abbreviate_text(text: str) -> str:
    """Collapse the white space in `text`, and omit its middle if it is too long."""
    text, half_length = _WHITESPACE.sub(" ", text), _MAX_EXCERPT_PART_LENGTH // 2
    return text if len(text) <= _MAX_EXCERPT_PART_LENGTH else f"{text[:half_length]} … {text[-half_length:]}"
