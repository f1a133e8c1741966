"""Position-shifted signatures of blocks, and the matchers that read them.

A term's fingerprint is a few bits chosen by its hash. A block's signature is the OR of its
terms' fingerprints, each shifted left by the term's position. So shifting a signature right by
each bit of a fingerprint, and ANDing the results, tests all positions of the block at once.
"""

from typing import NamedTuple

import numpy as np

from theseus.index.arrays import Array

_HASH_BITS_PER_CHOICE = 10
_BATCH_BLOCKS = 8192


class SignatureScheme(NamedTuple):
    """Signature parameters. The defaults minimise false positives: `python -m benchmarks.search schemes`."""

    block_length: int = 16
    """Tokens in a block: 8, 16 or 32."""
    width: int = 64
    """Bits in a signature: 32 or 64."""
    weight: int = 2
    """Bits in a fingerprint. 0 disables signatures."""

    def select_bits[Hashes: (int, Array)](self, hashes: Hashes) -> list[Hashes]:
        """Return the `weight` fingerprint bit positions for `hashes`."""
        choice_count = self.width - self.block_length + 1
        mask = (1 << _HASH_BITS_PER_CHOICE) - 1
        return [
            (hashes >> _HASH_BITS_PER_CHOICE * index & mask) % choice_count for index in range(self.weight)
        ]


def compute_signatures(scheme: SignatureScheme, hashes: Array, blocks: Array) -> Array:
    """Return the signature of each row of `blocks`, whose elements index `hashes`."""
    fingerprints = np.zeros(len(hashes), np.uint64)
    for bit in scheme.select_bits(hashes):
        fingerprints |= np.uint64(1) << bit
    positions = np.arange(scheme.block_length, dtype=np.uint64)
    signatures = np.empty(len(blocks), f"<u{scheme.width // 8}")
    for start in range(0, len(blocks), _BATCH_BLOCKS):
        shifted = fingerprints[blocks[start : start + _BATCH_BLOCKS]] << positions
        signatures[start : start + _BATCH_BLOCKS] = np.bitwise_or.reduce(shifted, axis=1)
    return signatures


class Signatures:
    """Matchers that return one mask per block, in which a clear bit rules out that position.

    Bits that refer to text outside the segment are undefined.
    """

    def __init__(self, scheme: SignatureScheme, signatures: Array) -> None:
        self._scheme = scheme
        self._signatures = signatures
        self._mask = np.dtype(f"<u{scheme.block_length // 8}")

    def match_single_block(self, blocks: Array, term_hash: int, block_shift: int = 0) -> Array:
        """Return the masks of positions that may contain `term_hash` in `blocks + block_shift`."""
        signatures = self._signatures.take(blocks + block_shift if block_shift else blocks, mode="clip")
        first_bit, *other_bits = self._scheme.select_bits(term_hash)
        masks: Array = (signatures >> first_bit).astype(self._mask)
        for bit in other_bits:
            masks &= (signatures >> bit).astype(self._mask)
        return masks

    def match_multi_block(self, blocks: Array, term_hash: int, distance: int) -> Array:
        """Return the masks of positions in `blocks` that may have `term_hash` `distance` tokens later."""
        block_shift, remainder = divmod(distance, self._scheme.block_length)
        masks = self.match_single_block(blocks, term_hash, block_shift)
        if remainder:
            masks >>= remainder
            masks |= self.match_single_block(blocks, term_hash, block_shift + 1) << (
                self._scheme.block_length - remainder
            )
        return masks


def find_set_bits(masks: Array) -> Array:
    """Return the indexes of the set bits in the concatenation of `masks`."""
    bits: Array = np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool)
    return bits.nonzero()[0]
