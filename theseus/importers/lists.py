"""Read the formats that contain only URLs and tags: OPML and plain lists."""

import re
from collections.abc import Iterator
from pathlib import Path

from theseus.config.text_file import read_text
from theseus.documents import Document, DocumentError
from theseus.errors import InputError
from theseus.importers.agent_builder import COMMAND_NOT_IMPORTED, AgentBuilder
from theseus.importers.request import RequestTranslator

_BARE_HOST = re.compile(r"(?:[\w-]{1,63}\.){1,9}[a-z]{2,24}(?::\d+)?(?:/|$)", re.I)
_CELLS = re.compile(r'"([^"]*)"[\s,;]*(.*)|(\S+)\s*(.*)')
_CSV_CELLS = re.compile(r'"([^"]*)"[\s,;]*(.*)|([^\s,;]+)[\s,;]*(.*)')
_URL_IN_LATER_COLUMN = re.compile(
    r'^(?!#)((?:(?!://).){1,2000}?)[,;\t] ?("https?://[^"]*"|https?://[^\s,;]*)'
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read_opml(path: Path, global_builder: AgentBuilder) -> Iterator[AgentBuilder]:
    try:
        tree = Document(path.read_bytes(), "application/xml").xml
    except DocumentError as error:
        raise InputError(f"{error}. Export it again.", file=path) from None
    if tree.parse_error:
        raise InputError(f"{tree.parse_error}. Export it again.", file=path)
    if tree.root.tag.lower() != "opml":
        raise InputError(f"this XML is not OPML: its root element is <{tree.root.tag}>.", file=path)
    pending = [(element, list[str]()) for element in reversed(tree.root)]
    while pending:
        element, outline_titles = pending.pop()
        attributes = {name.lower(): value for name, value in element.items()}
        title = attributes.get("title") or attributes.get("text", "")
        if url := attributes.get("xmlurl") or attributes.get("url") or attributes.get("htmlurl"):
            builder = AgentBuilder(f"line {element.sourceline}", global_builder.secret_collector)
            builder.set_metadata(title, outline_titles + re.split("[,/]", attributes.get("category", "")))
            url = re.sub(r"^\s*feed:(?:(?=https?:)|(//))", lambda scheme: "http://" if scheme[1] else "", url)
            if RequestTranslator(builder).set_url(url) and attributes.get("xmlurl"):
                builder.settings["records"] = "feed"
            yield builder
        elif title:
            outline_titles = [*outline_titles[-9:], title]
        pending += [(child, outline_titles) for child in reversed(element)]


def read_list(path: Path, global_builder: AgentBuilder) -> Iterator[AgentBuilder]:
    """Yield a builder per line of `path`: a URL, optionally followed by a space and comma-separated tags."""
    # Outside CSV, a comma is part of the URL.
    is_csv = path.suffix.lower() == ".csv"
    row_pattern = _CSV_CELLS if is_csv else _CELLS
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        line = _URL_IN_LATER_COLUMN.sub(r"\2,\1", line) if is_csv else line
        # A spreadsheet pads rows with separators.
        cells = row_pattern.fullmatch(line.strip(" \t\u00a0\u200b\ufeff,;").strip())
        if cells is None or cells[0].lstrip('"').startswith("#"):
            continue
        url, labels = cells[1] or cells[3] or "", cells[2] or cells[4] or ""
        builder = AgentBuilder(f"line {line_number}", global_builder.secret_collector)
        tags = [tag.strip("[]'\" \t") for tag in re.split("[,;\t]", re.sub(r"(?:^|\s)#.*", "", labels))]
        if url.startswith("|"):
            builder.add_note("command", COMMAND_NOT_IMPORTED)
        elif "://" in labels:
            builder.add_note("url", "write one URL per line.")
        elif RequestTranslator(builder).set_url(f"https://{url}" if _BARE_HOST.match(url) else url):
            builder.set_metadata("", [tag for tag in tags if not _UUID.fullmatch(tag)])
            if any(map(_UUID.fullmatch, tags)):
                builder.add_note("tags", "the list has only tag ids. Import the backup for their names.")
        yield builder
