"""Word diffs between two stored versions of a page."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from theseus.agents.paths import find_agent_file
from theseus.documents import Document, Wrapper, diff_words, extract_visible_text
from theseus.documents.diff import DiffChunk
from theseus.documents.document import EXTRACTED_TEXT_CONTENT_TYPE
from theseus.errors import InputError, TheseusError
from theseus.store import Store
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import VersionMetadata


class VersionDiff(Struct):
    old: VersionMetadata
    new: VersionMetadata
    pieces: list[DiffChunk]
    """Pairs of ("same" | "removed" | "added" | "skipped", text), in document order."""


def diff_versions(
    workspace: WorkspaceContext,
    agent: str,
    old_id: int | None = None,
    new_id: int | None = None,
    *,
    url: str | None = None,
    context_words: int | None = None,
) -> VersionDiff:
    """Return a word diff of the monitored text in two versions of a page.

    `new_id` defaults to the page's latest version, and `old_id` to the version before `new_id`. Without
    either, the page is the one at `url`, or the one that changed last. Raises InputError if an id does not
    belong to `agent`, or if there is no such pair of versions.
    """
    store = workspace.get_existing_store()
    if store is None:
        raise InputError(f'"{agent}" has no stored pages yet. Check it with "theseus run".')
    old, new = _select_versions(store, agent, old_id=old_id, new_id=new_id, url=url)
    bodies, wrapper = store.versions.load_bodies([old.id, new.id]), load_wrapper(workspace, agent)
    old_text, new_text = (get_watched_text(version, bodies[version.id], wrapper) for version in (old, new))
    return VersionDiff(old, new, diff_words(old_text, new_text, context_words))


def get_watched_text(version: VersionMetadata, body: bytes, wrapper: Wrapper | None) -> str:
    """Return the text that `wrapper` selects from `body` if it is a text watch, else all visible text."""
    document = Document(body, version.content_type, version.url, version.encoding)
    if (
        wrapper
        and wrapper.field_names == ("text",)
        and not wrapper.records
        and version.content_type != EXTRACTED_TEXT_CONTENT_TYPE
    ):
        with suppress(TheseusError):  # The current selectors may not match an old version.
            for record in wrapper.read(document).records:
                return str(record["text"])
    return extract_visible_text(document)


def load_wrapper(workspace: WorkspaceContext, agent: str) -> Wrapper | None:
    try:
        return workspace.create_loader().load(find_agent_file(workspace.root, agent)).compiled.wrapper
    except InputError:
        # The history of a deleted or broken agent must stay readable.
        return None


def _select_versions(
    store: Store, agent: str, *, old_id: int | None, new_id: int | None, url: str | None
) -> tuple[VersionMetadata, VersionMetadata]:
    requested_ids = [version_id for version_id in (old_id, new_id) if version_id is not None]
    versions = store.versions.get_metadata(requested_ids)
    for version_id in requested_ids:
        if version_id not in versions or versions[version_id].agent != agent:
            raise InputError(
                f'"{agent}" has no version {version_id}. List them with "theseus diff {agent} --list".'
            )
    if old_id is not None:
        old = versions[old_id]
        if new_id is not None:
            return old, versions[new_id]
        return old, store.versions.list_page(agent, old.url, limit=1, newest_first=True)[0]
    for new in _iter_newest_first(store, agent, url) if new_id is None else [versions[new_id]]:
        for old in store.versions.list_page(agent, new.url, before=new.id, limit=1, newest_first=True):
            return old, new
    raise InputError(
        f'"{agent}" has no two versions of {url or "a page"} yet. '
        "A version is stored when the monitored content changes."
    )


def _iter_newest_first(store: Store, agent: str, url: str | None) -> Iterator[VersionMetadata]:
    cursor = None
    while versions := store.versions.list_page(agent, url, before=cursor, newest_first=True):
        yield from versions
        cursor = versions[-1].id
