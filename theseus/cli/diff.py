"""`theseus diff`: compare two stored versions of a page."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import click

from theseus.cli import options
from theseus.cli.event_output import format_local_time, mark_change
from theseus.cli.output import StyledSpan, print_json_lines, print_line
from theseus.cli.workspaces import open_agent_reader
lazy from theseus.cli.tables import print_table
lazy from theseus.documents.diff import DiffChunk
lazy from theseus.workspace.model import VersionMetadata, format_timestamp


@click.command
@options.agent
@click.argument("old", type=click.IntRange(1), required=False, metavar="[OLD]", help="A version's number.")
@click.argument(
    "new", type=click.IntRange(1), required=False, metavar="[NEW]", help="Default: that page's latest."
)
@click.option("--url", metavar="URL", help="The page to compare, if the agent has several.")
@click.option("--list", "list_only", is_flag=True, help="List the stored versions instead.")
@click.option(
    "--context", type=click.IntRange(0), default=12, metavar="N", help="Words to show around a change."
)
@click.option("--whole", "show_full_text", is_flag=True, help="Show the unchanged text too.")
@options.as_json
@options.db
def command(
    agent: str,
    old: int | None,
    new: int | None,
    url: str | None,
    list_only: bool,
    context: int,
    show_full_text: bool,
    as_json: bool,
    db: str | None,
) -> None:
    """Compare two versions of a page word by word: by default, the last change that was stored."""
    with open_agent_reader(agent, db) as (reader, name):
        if list_only:
            _print_versions(reader.versions(name, url), as_json)
            return
        diff = reader.diff(name, old, new, url=url, context=None if show_full_text else context)
    if as_json:
        chunks = [{"kind": kind, "text": text} for kind, text in diff.pieces]
        print_json_lines(
            [{"old": _serialize_version(diff.old), "new": _serialize_version(diff.new), "pieces": chunks}]
        )
        return
    for prefix, version in (("---", diff.old), ("+++", diff.new)):
        print_line(
            (f"{prefix} version {version.id}, {format_local_time(version.at)}", "bold"),
            " ",
            (version.url, "cyan"),
        )
    if any(kind in ("removed", "added") for kind, _ in diff.pieces):
        print_line(*_iter_diff_spans(diff.pieces))
    else:
        print_line("Their text is the same; only the markup differs.")


def _iter_diff_spans(chunks: Sequence[DiffChunk]) -> Iterator[StyledSpan]:
    for index, (kind, text) in enumerate(chunks):
        if kind == "skipped":
            yield ("…" if index == 0 else " …" if index == len(chunks) - 1 else " …\n\n…", "dim")
            yield " " if index < len(chunks) - 1 else ""
        elif kind == "same":
            yield text
        else:
            # Mark each line separately, so that every line of a long change can be read or grepped alone.
            yield from (
                mark_change(fragment, kind) if fragment.strip() else fragment
                for fragment in re.split(r"(\s*\n\s*|\s+$)", text)
            )


def _print_versions(versions: Sequence[VersionMetadata], as_json: bool) -> None:
    if as_json:
        print_json_lines(map(_serialize_version, versions))
    else:
        print_table(
            ("version", "stored", "bytes", "url"),
            ((version.id, format_local_time(version.at), version.size, version.url) for version in versions),
        )


def _serialize_version(version: VersionMetadata) -> dict[str, Any]:
    return {"id": version.id, "at": format_timestamp(version.at), "url": version.url, "size": version.size}
