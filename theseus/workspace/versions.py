"""Queries on stored page versions. `version_diff` compares them."""

from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import CursorPage, VersionMetadata, build_cursor_page
lazy from theseus.documents import Document


def list_versions(workspace: WorkspaceContext, agent: str, url: str | None = None) -> list[VersionMetadata]:
    """Return the versions of all pages of `agent`, or of its page at `url`, oldest first."""
    store = workspace.get_existing_store()
    return store.versions.list_page(agent, url, limit=None) if store else []


def get_version_page(
    workspace: WorkspaceContext, agent: str, *, url: str | None = None, before: int | None = None, limit: int
) -> CursorPage[VersionMetadata]:
    """Return up to `limit` versions with ids below `before`, newest first."""
    if (store := workspace.get_existing_store()) is None:
        return CursorPage([], None)
    versions = store.versions.list_page(agent, url, before=before, limit=limit + 1, newest_first=True)
    return build_cursor_page(versions, limit)


def load_version_document(workspace: WorkspaceContext, version_id: int) -> Document | None:
    """Return the stored page with `version_id`, or None if it does not exist or was pruned."""
    if (store := workspace.get_existing_store()) is None:
        return None
    version = store.versions.get_metadata([version_id]).get(version_id)
    body = store.versions.load_bodies([version_id]).get(version_id)
    if version is None or body is None:
        return None
    return Document(body, version.content_type, version.url, version.encoding)
