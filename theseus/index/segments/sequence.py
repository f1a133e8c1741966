"""A segment's text as a random-access sequence of form ids.

The low 16 bits of each id are stored in a separate array. They suffice to prune candidates, and can be
compared without unpacking.
"""

import numpy as np

from theseus.index.arrays import Array
from theseus.index.segments.vocabulary import TermEntry

_LOW_BITS = 16


def pack_forms(forms: Array) -> dict[str, Array]:
    """Split the ids `forms` into "low" and bit-packed "high" arrays. Their count must be a multiple of 8."""
    required_bits = int(forms.max()).bit_length() - _LOW_BITS
    bits = next(bits for bits in (1, 2, 4, 8) if bits >= required_bits)
    high = np.zeros(len(forms) * bits // 8, np.uint8)
    for index_in_byte, column in enumerate(forms.reshape(len(high), -1).T):
        high |= (column >> _LOW_BITS).astype(np.uint8) << index_in_byte * bits
    return {"low": forms.astype("<u2"), "high": high}


class FormSequence:
    def __init__(self, arrays: dict[str, Array], block_length: int) -> None:
        self._low, self._high = arrays["low"], arrays["high"]
        self._low_rows = self._low.reshape(-1, block_length)
        self._high_rows = self._high.reshape(len(self._low_rows), -1)
        ids_per_byte = len(self._low) // len(self._high)
        self._byte_shift, bits = ids_per_byte.bit_length() - 1, 8 // ids_per_byte
        # Lookup table: for each byte value, the high bits of each form id packed in that byte.
        self._high_parts = (np.arange(256)[:, None] >> np.arange(0, 8, bits) & (1 << bits) - 1) << _LOW_BITS

    def get_forms(self, token_offsets: Array) -> Array:
        indexes_in_byte = token_offsets & (1 << self._byte_shift) - 1
        forms: Array = self._high_parts[
            self._high[token_offsets >> self._byte_shift].astype(np.int64), indexes_in_byte
        ]
        forms |= self._low[token_offsets]
        return forms

    def get_block_forms(self, blocks: Array) -> Array:
        """Return the concatenated form ids of `blocks`."""
        forms: Array = self._high_parts.take(self._high_rows.take(blocks, 0), 0).ravel()
        forms |= self._low_rows.take(blocks, 0).ravel()
        return forms

    def may_contain(self, token_offsets: Array, entry: TermEntry) -> Array:
        """Return False where `entry` is certainly absent. Offsets outside the segment give either result."""
        return _is_in_form_range(self._low.take(token_offsets, mode="clip"), entry)

    def blocks_may_contain(self, blocks: Array, entry: TermEntry) -> Array:
        """Return `may_contain` for every token of `blocks`, concatenated."""
        return _is_in_form_range(self._low_rows.take(blocks, 0).ravel(), entry)


def _is_in_form_range(low: Array, entry: TermEntry) -> Array:
    # Unsigned subtraction wraps around, so one comparison checks both bounds.
    low -= entry.first_form & 0xFFFF
    is_in_range: Array = low <= min(entry.end_form - entry.first_form - 1, 0xFFFF)
    return is_in_range
