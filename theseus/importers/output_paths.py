"""Choose the paths of imported agents, and find the agents that an earlier import wrote."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from unicodedata import combining, normalize

from msgspec import json
from xxhash import xxh3_64_hexdigest

from theseus.agents.config import AgentConfig
from theseus.agents.paths import SETTINGS_FILE, list_agent_files
from theseus.config.yaml_file import YamlFile
from theseus.errors import InputError
from theseus.importers.agent_builder import AgentBuilder
from theseus.importers.files import IMPORT_MARKER_PATTERN
from theseus.inference.yaml_writer import derive_agent_name

_RESERVED_NAMES = {Path(SETTINGS_FILE).stem, "con", "prn", "aux", "nul"}


class OutputPathAllocator:
    def __init__(self, root: Path, inputs: Collection[Path]) -> None:
        """`inputs` are the files being imported, which may be in `root` and may parse as agent files."""
        files = list_agent_files(root)
        root_files = (file for file in files if file.parent == root and not any(map(file.samefile, inputs)))
        # Creating agents/ would hide the agent files in the workspace root.
        self.directory = root if any(map(_read_agent_targets, root_files)) else root / "agents"
        files = [file for file in files if file.parent == self.directory]
        self._used_names = {file.stem.casefold() for file in files} | _RESERVED_NAMES
        self._paths_by_marker: dict[str, Path] = {}
        self._unmarked_paths: dict[str, Path] = {}
        for file in files:
            if match := IMPORT_MARKER_PATTERN.search(
                file.read_text("utf-8-sig", "replace") if file.is_file() else ""
            ):
                self._paths_by_marker[match[1]] = file
            else:
                self._unmarked_paths[file.stem] = file
        self._job_counts = Counter[bytes]()
        self._collision_counts = Counter[str]()

    def compute_marker(self, builder: AgentBuilder) -> str:
        """Return a hash that is the same for this job in every import. Duplicate jobs are numbered."""
        job = json.encode([re.sub(r"\$\{\w+\}", "", builder.settings["url"]), builder.identity])
        self._job_counts[job] += 1
        return xxh3_64_hexdigest(job + b" %d" % self._job_counts[job])[:12]

    def find_existing_path(self, builder: AgentBuilder, marker: str) -> Path | None:
        """Return the agent file with `marker`, or an unmarked one with the job's name and URL, or None."""
        if marker in self._paths_by_marker:
            return self._paths_by_marker[marker]
        same_name_path = self._unmarked_paths.get(name := _choose_agent_name(builder))
        return (
            self._unmarked_paths.pop(name)
            if same_name_path and builder.settings["url"] in _read_agent_targets(same_name_path)
            else None
        )

    def allocate_path(self, builder: AgentBuilder) -> Path:
        name = stem = _choose_agent_name(builder)
        while name.casefold() in self._used_names:
            self._collision_counts[stem] += 1
            name = f"{stem}-{self._collision_counts[stem] + 1}"
        self._used_names.add(name.casefold())
        return self.directory / f"{name}.yaml"


def _choose_agent_name(builder: AgentBuilder) -> str:
    url = re.sub(r"//[^/?#]*@", "//", builder.settings["url"], count=1)
    return _slugify(builder.settings.get("title", "")) or _slugify(derive_agent_name(url)) or "page"


def _slugify(text: str) -> str:
    """Return `text` as an ASCII file name, which is portable. The result is empty if it has no letter."""
    letters = "".join(
        character for character in normalize("NFKD", text.casefold()) if not combining(character)
    )
    slug = re.sub("[^a-z0-9]+", "-", letters)[:48].strip("-")
    return slug if re.search("[a-z]", slug) else ""


def _read_agent_targets(file: Path) -> list[str]:
    """Return the URLs, URL file and plan that `file` names, or an empty list if it is not an agent file."""
    with suppress(InputError):
        agent = YamlFile.read(file).convert(AgentConfig)
        return [target for target in (agent.url, *agent.urls, agent.urls_file, agent.plan) if target]
    return []
