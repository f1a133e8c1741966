"""One committed state of an index: a catalog and the token store that it references."""

from theseus.index.catalog import Catalog
from theseus.index.segments.segment import IndexSegment
from theseus.index.segments.token_store import TokenStore


class IndexSnapshot:
    def __init__(self, catalog: Catalog, previous: IndexSnapshot | None) -> None:
        """Open the segments of `catalog`, reusing those that `previous` has already verified."""
        self.catalog, directory = catalog, catalog.file.path.parent
        open_segments = (
            {
                segment.file.path.name: segment
                for segment in previous.token_store.segments
                if segment.file.is_current()
            }
            if previous
            else {}
        )
        self.token_store: TokenStore = TokenStore(
            [open_segments.get(name) or IndexSegment(directory / name) for name in self.catalog.segment_names]
        )

    def is_current(self) -> bool:
        """Return whether no file of this snapshot has been replaced, modified or deleted."""
        return self.catalog.file.is_current() and all(
            segment.file.is_current() for segment in self.token_store.segments
        )
