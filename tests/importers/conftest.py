import json
import zipfile
from pathlib import Path

import pytest

from tests.support.agents import load_agent
from theseus import import_agents
from theseus.config.yaml_file import YamlFile

SAMPLES_DIRECTORY = Path(__file__).parent / "samples"


class ImportHarness:
    """A directory for another monitor's files, and an empty workspace to import them into."""

    samples_directory = SAMPLES_DIRECTORY

    def __init__(self, directory):
        self.source_directory, self.root = directory / "old", directory / "workspace"
        self.source_directory.mkdir()
        self.root.mkdir()

    def write_source(self, name, content):
        path = self.source_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write_archive(self, members, compression=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(self.source_directory / "backup.zip", "w", compression) as archive:
            for name, content in members.items():
                archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
        return self.source_directory / "backup.zip"

    def run_import(self, path, **options):
        """Import `path`, verify that every created agent loads, and return the jobs."""
        self.result = import_agents(path, self.root, **options)
        for job in self.result.jobs:
            if job.status == "created" and "browser" not in self.read_settings(job):
                load_agent(job.path)
        return self.result.jobs

    def read_settings(self, job):
        return YamlFile.read(job.path).data

    def import_single_job(self, path):
        """Import the only job in `path`. Return its settings without `url`, and the noted settings."""
        [job] = self.run_import(path)
        settings = self.read_settings(job) if job.path else {}
        return {key: settings[key] for key in settings if key != "url"}, [note.setting for note in job.notes]

    def read_workspace_files(self):
        return {
            str(path.relative_to(self.root)): path.is_file() and path.read_bytes()
            for path in self.root.rglob("*")
        }


@pytest.fixture
def importer(tmp_path):
    return ImportHarness(tmp_path)
