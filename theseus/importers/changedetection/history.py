"""Read the snapshots of a watch: its filtered text at each change."""

import re
from functools import partial

from theseus.formatting import format_count
from theseus.importers.agent_builder import AgentBuilder, ImportedPage, ImportedSnapshot
from theseus.importers.changedetection.backup import Backup, has_parent_reference

_ENTRY_PATTERN = re.compile(r"([0-9]{1,10})(?:\.[0-9]*)?,(.+)")
_BYTES_CHARGED_PER_ENTRY = 1000


def read_history(
    backup: Backup, directory: str, processor: str, content_type: str, builder: AgentBuilder
) -> None:
    """Set `builder.history` from the history index in `directory`. `content_type` is that of the page.

    Every snapshot is read once here, so that a corrupt one raises InputError before anything is written.
    """
    processor_index = f"{directory}/history-{processor}.txt"
    index = processor_index if processor_index in backup else f"{directory}/history.txt"
    names_by_time: dict[int, str] = {}
    sizes: dict[str, int] = {}
    missing_count = 0
    for line in filter(None, map(str.strip, backup.read_text(index).splitlines())):
        backup.charge_history_bytes(_BYTES_CHARGED_PER_ENTRY)
        entry = _ENTRY_PATTERN.fullmatch(line)
        if entry and has_parent_reference(entry[2].strip()):
            raise backup.make_error(
                f'{index} names "{entry[2]}", outside its directory. Nothing was imported.'
            )
        # Old versions stored the absolute path of each snapshot.
        file = re.split(r"[/\\]", entry[2])[-1].strip() if entry else ""
        name = next(
            (name for name in (f"{directory}/{file}.br", f"{directory}/{file}") if name in backup), None
        )
        if entry is None or name is None or not name.endswith((".txt", ".txt.br")):
            missing_count += 1
            continue
        if name not in sizes:
            sizes[name] = len(backup.read(name))
        backup.charge_history_bytes(sizes[name])
        names_by_time[int(entry[1])] = name
    if missing_count:
        builder.add_note("history", f"the backup has no text for {format_count(missing_count, 'snapshot')}.")
    builder.history = [
        ImportedSnapshot(
            timestamp,
            partial(backup.read, name),
            _find_page(backup, f"{directory}/{timestamp}.html.br", content_type),
        )
        for timestamp, name in sorted(names_by_time.items())
    ]


def _find_page(backup: Backup, name: str, content_type: str) -> ImportedPage | None:
    """Return the page `name`, if the backup has it. That of a PDF is useless, being converted to HTML."""
    if "pdf" in content_type or not (size := len(backup.read(name))):
        return None
    backup.charge_history_bytes(size)
    # changedetection.io decodes a page, and stores it as UTF-8.
    media_type = content_type.partition(";")[0] or "text/html"
    return ImportedPage(f"{media_type}; charset=utf-8", partial(backup.read, name))
