"""Creating the files of a new workspace."""

from pathlib import Path
from typing import Literal

from theseus.agents.paths import list_agent_files, update_gitignore
from theseus.errors import InputError

FileAction = Literal["created", "updated"]

_EXAMPLE_AGENT = """\
# An agent is a file like this one, and is named after it. "url" alone watches a page's text.
url: https://example.com
paused: true                    # Remove this line, or "theseus run" skips this agent.

# To watch a list instead, say where its records and their fields are:
# records: div.house
# key: link
# fields:
#   title: a
#   link: a::attr(href)
#   price: {select: .price, type: price}
# where: price < 500000

# notify:
#   - mailto://me:${MAIL_PASSWORD}@example.org

every: 1h                       # How often "theseus serve" checks.
"""
_ENV_TEMPLATE = "# Secrets, which agent files use as ${NAME}. Keep this file private.\n# MAIL_PASSWORD=\n"


def initialize_workspace(root: Path) -> dict[Path, FileAction]:
    """Create `agents/` with an example, `.env` and `.gitignore` in `root`, and return the written files.

    Existing content is never overwritten. Raises InputError if `root` is a file, or if it has agent files
    that a new `agents/` directory would hide.
    """
    agent_directory, env_path, gitignore_path = root / "agents", root / ".env", root / ".gitignore"
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Specify a directory.")
    if not agent_directory.is_dir() and any(map(_looks_like_agent_file, list_agent_files(root))):
        raise InputError(
            f"{root.absolute()} already has agent files, which a new agents/ directory would hide. "
            "Move them into agents/ first."
        )
    agent_directory.mkdir(parents=True, exist_ok=True)
    actions: dict[Path, FileAction] = {}
    if not list_agent_files(root):
        example_path = agent_directory / "example.yaml"
        _create_file(example_path, _EXAMPLE_AGENT)
        actions[example_path] = "created"
    if not env_path.exists():
        _create_file(env_path, _ENV_TEMPLATE, mode=0o600)
        actions[env_path] = "created"
    had_gitignore = gitignore_path.exists()
    if update_gitignore(gitignore_path):
        actions[gitignore_path] = "updated" if had_gitignore else "created"
    return actions


def _looks_like_agent_file(path: Path) -> bool:
    return any(line.startswith((b"url", b"plan:")) for line in path.read_bytes().splitlines())


def _create_file(path: Path, text: str, mode: int = 0o666) -> None:
    path.touch(mode, exist_ok=False)
    path.write_text(text, encoding="utf-8")
