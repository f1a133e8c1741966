"""Writes page versions as a git repository of readable text, with one commit for each check."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from theseus.documents import Wrapper
from theseus.errors import InputError, TheseusError
from theseus.operators.bounded_calls import call_bounded
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.export.bodies import iter_bodies
from theseus.workspace.git import finish_git, run_git, start_git
from theseus.workspace.model import VersionMetadata
from theseus.workspace.version_diff import get_watched_text, load_wrapper

_MAX_NAME_BYTES = 150


def write_repository(
    workspace: WorkspaceContext, agent: str, versions: Sequence[VersionMetadata], output_directory: Path
) -> int:
    """Create a repository in `output_directory`, and return its number of commits.

    The same history always gives the same commit ids.
    """
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError("this is not an empty directory. Choose another output.", file=output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    run_git(output_directory, "init", "--quiet", "--initial-branch=main")
    process, commit_count = start_git(output_directory, "fast-import", "--quiet"), 0
    assert process.stdin is not None
    try:
        with suppress(BrokenPipeError):  # finish_git reports why git has stopped.
            for command in _iter_commit_commands(workspace, agent, versions):
                process.stdin.write(command)
                commit_count += 1
    finally:
        finish_git(process, output_directory)
    run_git(output_directory, "reset", "--quiet", "--hard")
    return commit_count


def _iter_commit_commands(
    workspace: WorkspaceContext, agent: str, versions: Sequence[VersionMetadata]
) -> Iterator[bytes]:
    """Yield a fast-import command for each check that changed the text of a page."""
    store, wrapper = workspace.store, load_wrapper(workspace, agent)
    event_counts: dict[float, Counter[str]] = {}
    for event in store.events.stream(agents=[agent], kinds=["new", "changed", "removed"], everything=True):
        event_counts.setdefault(event.at, Counter())[event.event] += 1
    paths, text_hashes = _choose_paths(versions), dict[str, str]()
    for time, group in groupby(iter_bodies(store, versions), lambda pair: pair[0].at):
        is_first, changes = not text_hashes, []
        for version, body in group:
            text = _extract_text(version, body, wrapper)
            if text_hashes.get(version.url) != (text_hash := xxh3_64_hexdigest(text)):
                text_hashes[version.url] = text_hash
                changes.append(b"M 100644 inline %b\n%b" % (paths[version.url].encode(), _encode_data(text)))
        if changes:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in event_counts.get(time, {}).items())
            message = f"{agent}: {counts or ('baseline' if is_first else 'update')}\n"
            header = b"commit refs/heads/main\ncommitter Theseus <theseus@localhost> %d +0000\n" % max(
                time, 0
            )
            yield b"".join([header, _encode_data(message.encode(errors="replace")), *changes])


def _extract_text(version: VersionMetadata, body: bytes, wrapper: Wrapper | None) -> bytes:
    try:
        text = call_bounded(partial(get_watched_text, version, body, wrapper), len(body))
    except TheseusError as error:
        text = f"(unreadable: {error})"
    return text.encode(errors="replace").rstrip(b"\n") + b"\n"


def _encode_data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _choose_paths(versions: Sequence[VersionMetadata]) -> dict[str, str]:
    """Return a file path for each page URL that is valid, and distinct, on every file system."""
    paths: dict[str, str] = {}
    used_paths = set()
    for url in dict.fromkeys(version.url for version in versions):
        host, _, resource = url.partition("://")[2].partition("/")
        host, name = (re.sub(r"[^\w.=-]+", "_", part).strip("._") for part in (host, resource))
        name = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        path = f"{host[:_MAX_NAME_BYTES] or 'pages'}/{name or 'index'}"
        if path.casefold() in used_paths:
            path += f"-{xxh3_64_hexdigest(url.encode())}"
        used_paths.add(path.casefold())
        paths[url] = f"{path}.txt"
    return paths
