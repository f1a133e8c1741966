"""The import procedure. All input is read and validated before anything is written."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from theseus.agents.loader import Agent, AgentLoader
from theseus.agents.paths import update_gitignore
from theseus.config.secrets import find_variable_names
from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder, ImportNote, sanitize_line
from theseus.importers.files import get_browser_error, load_agent, render_agent_file
from theseus.importers.formats import ImportSource
from theseus.importers.output_paths import OutputPathAllocator
from theseus.importers.secrets import SecretCollector
from theseus.importers.snapshots import ImportedHistory, store_histories
from theseus.workspace.reader import WorkspaceReader

MAX_JOBS = 100_000

StrPath = str | os.PathLike[str]


@dataclass
class ImportedJob:
    job: str
    """The name of the job in the other monitor, or else its location in the file."""
    status: Literal["created", "exists", "skipped"]
    path: Path | None = None
    paused: bool = False
    notes: list[ImportNote] = field(default_factory=list)
    """The settings that were not translated, or only approximately."""
    snapshots: int = 0
    """The number of snapshots added to the store."""

    @property
    def agent(self) -> str | None:
        return self.path.stem if self.path else None


@dataclass
class ImportResult:
    format: str
    config: Path | None
    """The configuration file that was read with the jobs."""
    jobs: list[ImportedJob] = field(default_factory=list)
    notes: list[ImportNote] = field(default_factory=list)
    """The notes that apply to all jobs."""
    secrets: list[str] = field(default_factory=list)
    """The variables that were added to `.env`."""


def import_agents(
    file: StrPath,
    workspace: StrPath = ".",
    *,
    config: StrPath | None = None,
    format: str | None = None,
    db: StrPath | None = None,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> ImportResult:
    """Write an agent into `workspace` for each job in `file`, and store the jobs' history.

    `file` is another monitor's file or directory; `format` overrides the detected format, and `config` names
    a urlwatch configuration. With `dry_run`, nothing is written. `progress` is called with the number of
    jobs done and their total. No file is overwritten, and no request is made.
    Raises InputError for an invalid `file`, before any change.
    """
    source = ImportSource(Path(file), format, Path(config) if config else None)
    with closing(WorkspaceReader(workspace, db)) as reader:
        importer = _Importer(source, reader)
        with source.open_builders(importer.global_builder) as builder_iterator:
            builders = _collect_builders(builder_iterator, source)
            for done_count, builder in enumerate(builders, 1):
                importer.prepare_job(builder)
                if progress:
                    progress(done_count, len(builders))
            importer.finalize_result()
            if not dry_run:
                importer.write_workspace()
    return importer.result


def _collect_builders(builder_iterator: Iterable[AgentBuilder], source: ImportSource) -> list[AgentBuilder]:
    builders = list(islice(builder_iterator, MAX_JOBS + 1))
    if len(builders) > MAX_JOBS:
        hint = 'Split the file, or give a long list to one agent as "urls_file".'
        raise InputError(f"the file has more than the limit of {MAX_JOBS:,} jobs. {hint}", file=source.path)
    if not builders or (
        source.format == "list" and not any("url" in builder.settings for builder in builders)
    ):
        problem = (
            f"read as {source.format}, the file has no URL to watch. See docs/importing.md for the formats."
        )
        raise InputError(problem, file=source.path)
    return builders


class _Importer:
    def __init__(self, source: ImportSource, workspace: WorkspaceReader) -> None:
        self._workspace, root = workspace, workspace.root
        self.global_builder = AgentBuilder("all jobs", SecretCollector(root))
        self.result = ImportResult(source.format, source.config)
        self._path_allocator = OutputPathAllocator(
            root, [path for path in (source.path, source.config) if path]
        )
        self._loader = AgentLoader(root)
        self._file_texts: dict[Path, str] = {}
        self._histories: dict[str, ImportedHistory] = {}
        self._needs_browser = False

    def prepare_job(self, builder: AgentBuilder) -> None:
        """Add the job of `builder` to `result`, and render its agent file unless it exists or is skipped."""
        job = ImportedJob(builder.settings.get("title") or sanitize_line(builder.location), "skipped")
        self.result.jobs.append(job)
        if "url" in builder.settings:
            marker = self._path_allocator.compute_marker(builder)
            if path := self._path_allocator.find_existing_path(builder, marker):
                job.status, job.path = "exists", path
                self._register_history(builder, path, partial(self._loader.load, path))
                return
            path = self._path_allocator.allocate_path(builder)
            if agent := load_agent(builder, self._loader, path):
                job.status, job.path, job.paused = "created", path, "paused" in builder.settings
                self._file_texts[path] = render_agent_file(builder, self.result.format, marker)
                self._needs_browser |= "browser" in builder.settings
                self._register_history(builder, path, lambda: agent)
        job.notes = list(dict.fromkeys(builder.notes))

    def _register_history(self, builder: AgentBuilder, path: Path, get_agent: Callable[[], Agent]) -> None:
        if builder.history:
            self._histories[path.stem] = ImportedHistory(get_agent, builder.history)

    def finalize_result(self) -> None:
        """Add the global notes and the names of new secrets to `result`."""
        if self._needs_browser and (problem := get_browser_error()):
            self.global_builder.add_note("browser", f"some agents render their pages, and {problem}")
        self.result.notes = list(dict.fromkeys(self.global_builder.notes))
        used_names = (name for text in self._file_texts.values() for name in find_variable_names(text))
        self.result.secrets = self.global_builder.secret_collector.filter_new_names(used_names)

    def write_workspace(self) -> None:
        # Open the store first, so that an unreachable database fails before any file is written.
        store = self._workspace.store if self._histories else None
        if self._file_texts:
            self._path_allocator.directory.mkdir(exist_ok=True)
        if self.result.secrets:
            update_gitignore(self._workspace.root / ".gitignore")
            self.global_builder.secret_collector.save(self.result.secrets)
        for path, text in self._file_texts.items():
            _create_file(path, text)
        if store:
            counts = store_histories(self._workspace, self._histories)
            for job in self.result.jobs:
                job.snapshots = counts[job.agent or ""]


def _create_file(path: Path, text: str) -> None:
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except BaseException:
        # A later import would treat a partial file as the job's agent.
        path.unlink()
        raise
