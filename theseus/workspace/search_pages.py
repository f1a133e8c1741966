"""Sync an index with the page versions committed to a store."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from theseus.errors import TheseusError
from theseus.index import DocumentKey, Index
from theseus.index.matches import ProgressCallback
from theseus.index.writer import IndexWriter
from theseus.store.query_results import VersionMetadata
from theseus.store.version_probe import LatestVersion, probe_latest_version
lazy from theseus.documents import Document, extract_visible_text
lazy from theseus.store import Store

# A crash loses at most one batch of versions, and one batch of bytes bounds the bodies in memory.
_BATCH_VERSIONS = 20_000
_BATCH_BYTES = 16 << 20


def sync_page_index(
    index: Index,
    store: Store,
    progress: ProgressCallback | None,
    *,
    rebuild: bool = False,
    purge: bool = False,
) -> None:
    """Add the new versions in `store` to `index`, and remove the pruned ones.

    The index metadata records the `store` identity, the last indexed version id (`through`), its fingerprint
    (`last`) and the store's count of `deletions`. With `purge`, the text of newly pruned versions is erased
    immediately, regardless of how many segments that rewrites.
    """
    metadata = index.get_metadata()
    if metadata and not rebuild and _is_synced(store, metadata):
        return
    with index.update() as writer:
        if rebuild or not _is_derived_from(store, writer.metadata):
            writer.clear()
            writer.metadata = {"store": store.identity, "through": 0, "last": None, "deletions": 0}
        if purge:
            writer.request_purge()
        _drop_pruned_versions(writer, store)
        _add_new_versions(writer, store, progress)


def is_synced_with_file(index: Index, path: Path) -> bool:
    """Return True only if `index` is known to be up to date with the unopened SQLite store at `path`."""
    metadata = index.get_metadata()
    if not metadata or not (latest := probe_latest_version(path)):
        return False
    return metadata == {
        "store": latest.store,
        "through": latest.id,
        "last": _format_fingerprint(latest),
        "deletions": latest.deletions,
    }


def is_subset_of_store(index: Index, store: Store) -> bool:
    """Return whether `index` contains only versions that are still in `store`. It may lack new ones."""
    metadata = index.get_metadata() or {}
    return _is_derived_from(store, metadata) and store.versions.get_deletion_count() == metadata["deletions"]


def count_unindexed_versions(index: Index, store: Store) -> int:
    metadata = index.get_metadata()
    return (
        store.versions.get_last_id() - metadata["through"]
        if metadata and is_subset_of_store(index, store)
        else store.versions.count()
    )


def _is_derived_from(store: Store, metadata: dict[str, Any]) -> bool:
    """Return whether `metadata` describes `store`. False after a restore from backup, which reuses ids."""
    if metadata.get("store") != store.identity or metadata["through"] > store.versions.get_last_id():
        return False
    last = store.versions.get_metadata([metadata["through"]]).get(metadata["through"])
    return last is None or _format_fingerprint(last) == metadata["last"]


def _is_synced(store: Store, metadata: dict[str, Any]) -> bool:
    """Return whether the index is up to date. Runs on every search, so it minimises queries."""
    latest = store.versions.list_page(after=metadata["through"] - 1, limit=2)
    if latest:
        has_all_versions = [(version.id, _format_fingerprint(version)) for version in latest] == [
            (metadata["through"], metadata["last"])
        ]
    else:
        has_all_versions = _is_derived_from(store, metadata)
    return (
        has_all_versions
        and metadata["store"] == store.identity
        and store.versions.get_deletion_count() == metadata["deletions"]
    )


def _format_fingerprint(version: VersionMetadata | LatestVersion) -> str:
    return f"{version.at} {version.digest.hex()}"


def _drop_pruned_versions(writer: IndexWriter, store: Store) -> None:
    if (deletions := store.versions.get_deletion_count()) != writer.metadata["deletions"]:
        writer.retain_labels(store.versions.list_ids())
        writer.metadata["deletions"] = deletions


def _add_new_versions(writer: IndexWriter, store: Store, progress: ProgressCallback | None) -> None:
    metadata, indexed_count = writer.metadata, 0
    total = store.versions.get_last_id() - metadata["through"]
    while versions := store.versions.list_page(after=metadata["through"], limit=_BATCH_VERSIONS):
        by_page = sorted(versions, key=lambda version: (version.agent, version.url, version.id))
        for version, text in _load_texts(store, by_page):
            writer.add_version(DocumentKey(version.agent, version.url), text, version.at, version.id)
            if progress:
                progress(indexed_count := indexed_count + 1, max(indexed_count, total))
        metadata.update(through=versions[-1].id, last=_format_fingerprint(versions[-1]))
        if len(versions) < _BATCH_VERSIONS:
            # Leave later commits to the next search; with continuous checks this loop would never end.
            return
        writer.write_checkpoint()


def _load_texts(store: Store, versions: Sequence[VersionMetadata]) -> Iterator[tuple[VersionMetadata, str]]:
    """Yield (version, visible text), skipping versions that are unparsable or were just pruned."""
    for batch in _batch_by_size(versions):
        bodies = store.versions.load_bodies([version.id for version in batch])
        for version in (version for version in batch if version.id in bodies):
            document = Document(bodies[version.id], version.content_type, version.url, version.encoding)
            try:
                yield version, extract_visible_text(document)
            except TheseusError:
                continue


def _batch_by_size(versions: Sequence[VersionMetadata]) -> Iterator[Sequence[VersionMetadata]]:
    start = size = 0
    for end, version in enumerate(versions, 1):
        size += version.size
        if size >= _BATCH_BYTES or end == len(versions):
            yield versions[start:end]
            start, size = end, 0
