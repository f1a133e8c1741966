"""The locations of a workspace's files."""

from pathlib import Path

from theseus.errors import InputError, format_suggestion

SETTINGS_FILE = "theseus.yaml"
_SUFFIXES = (".yaml", ".yml")
_IGNORED_PATHS = (".env", ".theseus/")


def list_agent_files(directory: Path) -> list[Path]:
    """Return the YAML files in `directory`/agents, or in `directory` itself if that does not exist."""
    agent_directory = directory / "agents" if (directory / "agents").is_dir() else directory
    names = sorted(path.name for path in agent_directory.iterdir()) if agent_directory.is_dir() else []
    return [
        agent_directory / name
        for name in names
        if name.lower().endswith(_SUFFIXES) and not name.startswith(".") and name != SETTINGS_FILE
    ]


def find_agent_file(root: Path, name: str | Path) -> Path:
    """Return the file of the agent `name`, which may also be a path. Raises InputError if there is none."""
    path = Path(name)
    candidates = [
        directory / f"{name}{suffix}" for directory in (root / "agents", root) for suffix in _SUFFIXES
    ]
    if path.suffix.lower() in _SUFFIXES:
        candidates = [root / path, path, root / "agents" / path]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise make_unknown_agent_error(str(name), root, [file.stem for file in list_agent_files(root)])


def update_gitignore(ignore_file: Path) -> bool:
    """Add the secrets file and the store to `ignore_file`. Return whether it had to be changed."""
    content = ignore_file.read_bytes() if ignore_file.exists() else b""
    if missing := [name for name in _IGNORED_PATHS if name.encode() not in content.split()]:
        with ignore_file.open("a", encoding="utf-8") as file:
            file.write("\n" * bool(content) + "".join(f"{name}\n" for name in missing))
    return bool(missing)


def make_unknown_agent_error(name: str, root: Path, valid_names: list[str]) -> InputError:
    hint = (
        format_suggestion(Path(name).stem, valid_names)
        or ' Agents are YAML files; "theseus init" makes a first one.'
    )
    return InputError(f'there is no agent "{name}" in {root}.{hint}')
