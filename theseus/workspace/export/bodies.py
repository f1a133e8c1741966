"""Streams the bodies of page versions."""

from collections.abc import Iterator, Sequence

from theseus.store import Store
from theseus.workspace.model import VersionMetadata

_MAX_BATCH_BYTES = 32_000_000


def iter_bodies(store: Store, versions: Sequence[VersionMetadata]) -> Iterator[tuple[VersionMetadata, bytes]]:
    """Yield each of `versions` that is still stored, with its body. A batch decodes a delta chain once."""
    batch: list[VersionMetadata] = []
    batch_bytes = 0
    for version in versions:
        batch.append(version)
        batch_bytes += version.size
        if batch_bytes >= _MAX_BATCH_BYTES or version is versions[-1]:
            bodies = store.versions.load_bodies([item.id for item in batch])
            yield from ((item, bodies[item.id]) for item in batch if item.id in bodies)
            batch, batch_bytes = [], 0
