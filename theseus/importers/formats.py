"""Detect the format of an imported file, and choose its reader."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

from theseus.config.text_file import read_text
from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.changedetection.backup import MAX_FILE_BYTES, SETTINGS_FILES, open_backup
from theseus.importers.changedetection.watches import WatchTranslator
from theseus.importers.distill import read_distill
from theseus.importers.lists import read_list, read_opml
from theseus.importers.urlwatch.jobs import JOB_FILES, find_config_file, has_webchanges_keys, read_jobs

SourceFormat = Literal["urlwatch", "webchanges", "changedetection", "distill", "opml", "list"]

_JOB_KEY_PATTERN = re.compile(r"""^["']?(?:url|navigate|command|job_defaults|report)["']?:\s""", re.M)


class ImportSource:
    """The file or directory to import, its format, and for urlwatch and webchanges the configuration file."""

    def __init__(self, path: Path, format: str | None, config: Path | None) -> None:
        if format not in (None, *get_args(SourceFormat)):
            raise InputError(f'unknown format "{format}". Choose from: {", ".join(get_args(SourceFormat))}.')
        if not (path.is_file() or path.is_dir()):
            raise InputError("there is no such file or directory.", file=path)
        if path.name in SETTINGS_FILES:
            path = path.parent
        elif path.is_dir() and not any((path / name).exists() for name in SETTINGS_FILES):
            path = next((path / name for name in JOB_FILES if (path / name).is_file()), path)
        is_backup = (
            path.is_dir()
            or path.suffix.lower() == ".zip"
            or _read_first_bytes(path).startswith(b"PK\x03\x04")
        )
        if not is_backup and path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.", file=path
            )
        if format and is_backup != (format == "changedetection"):
            raise InputError(
                f'cannot read this as "{format}": changedetection, and no other format, needs a zip file '
                "or a directory.",
                file=path,
            )
        self.path = path
        self.format = format or ("changedetection" if is_backup else _detect_format(path, config))
        has_config = self.format in ("urlwatch", "webchanges")
        if config and not has_config:
            raise InputError(
                f"--config applies only to urlwatch and webchanges, but the format is {self.format}."
            )
        self.config = (config or find_config_file(path)) if has_config else None

    @contextmanager
    def open_builders(self, global_builder: AgentBuilder) -> Iterator[Iterable[AgentBuilder]]:
        """Yield a builder per job, whose history is readable until the context exits.

        Notes that apply to all jobs are added to `global_builder`.
        """
        if self.format == "changedetection":
            with open_backup(self.path) as backup:
                yield WatchTranslator(backup, global_builder)
        elif self.format in ("urlwatch", "webchanges"):
            yield read_jobs(self.path, self.config, global_builder, is_webchanges=self.format == "webchanges")
        else:
            read_file = {"distill": read_distill, "opml": read_opml, "list": read_list}[self.format]
            yield read_file(self.path, global_builder)


def _read_first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _detect_format(path: Path, config: Path | None) -> SourceFormat:
    # XML declares its own encoding.
    is_xml = _read_first_bytes(path).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
    if path.suffix.lower() == ".opml" or is_xml:
        return "opml"
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml") or _JOB_KEY_PATTERN.search(text):
        return "webchanges" if has_webchanges_keys(text, config or find_config_file(path)) else "urlwatch"
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "["))
    return "distill" if is_json else "list"
