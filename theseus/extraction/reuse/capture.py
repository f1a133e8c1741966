"""The capture of one page for the next run: its text, and each unit's input regions and mentions.

The structs are stored as arrays, so the order of their fields is part of the format.
"""

from collections.abc import Iterable
from compression import zstd

import msgspec
from msgspec import Raw, Struct

StoredValue = str | int | float | bool | None
StoredMention = tuple[int, int, tuple[tuple[int, int] | StoredValue, ...] | None]


class CapturedRegion(Struct, array_like=True, gc=False):
    """One input region of a unit. The offsets in `mentions` are relative to `start`."""

    start: int
    end: int
    parameters: tuple[StoredValue, ...]
    mentions: list[StoredMention]

    def shift_by(self, offset: int) -> CapturedRegion:
        return CapturedRegion(self.start + offset, self.end + offset, self.parameters, self.mentions)


class PagePart(Struct, array_like=True, gc=False):
    """A range of a page whose rows depend on no other text. Its offsets are relative to `start`."""

    start: int
    digest: int
    sizes: dict[str, int]
    """The number of characters in each unit's input regions, by unit key."""
    rows: list[tuple[tuple[int, ...] | StoredValue, ...]]
    """A span is stored as `(start, end)`, and the document as `()`."""
    regions: Raw
    """The regions by capture key. They are not decoded while the part is unchanged."""


class PageCapture(Struct, array_like=True):
    text: str
    has_block_lines: bool
    regions_by_unit: dict[str, list[CapturedRegion]]
    parts: list[PagePart]

    def load_part_regions(self, parts: Iterable[PagePart]) -> None:
        """Decode the regions of `parts`, and add them to `regions_by_unit`."""
        for part in parts:
            for key, regions in _decode_regions(part.regions).items():
                self.regions_by_unit.setdefault(key, []).extend(
                    [region.shift_by(part.start) for region in regions]
                )

    def to_bytes(self) -> bytes:
        return zstd.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> PageCapture:
        return msgspec.msgpack.decode(zstd.decompress(data), type=cls)


_decode_regions = msgspec.msgpack.Decoder(dict[str, list[CapturedRegion]]).decode
encode_mentions = msgspec.msgpack.encode
decode_mentions = msgspec.msgpack.Decoder(list[StoredMention]).decode
