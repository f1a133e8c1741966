"""Compare block lengths and signature widths, and measure what signatures save."""

from functools import partial
from random import Random
from statistics import mean

import numpy as np

from benchmarks.harness import print_table
from benchmarks.search.corpora import LENGTHS, build_index, load_texts, sample_patterns
from benchmarks.search.queries import measure_milliseconds
from theseus.index import Query
from theseus.index.language.matching import match_pattern
from theseus.index.language.scanning import TokenizedText
from theseus.index.lookup import IndexLookup
from theseus.index.segments.signatures import Signatures, SignatureScheme, compute_signatures
from theseus.index.segments.vocabulary import hash_term

MAX_SIZE_RATIO = 1.1
SHAPES = ((8, 32), (8, 64), (16, 32), (16, 64), (32, 64))


def schemes(scratch, options):
    """For each shape, use the fewest fingerprint bits within one point of its best false positive rate."""
    documents = load_texts("text")
    size = sum(len(text.encode()) for text in documents.values())
    sample = " ".join(Random(options.seed).sample(list(documents.values()), 500))
    hashes = np.array([hash_term(term) for term in TokenizedText(sample).terms], np.uint64)
    measured = []
    for shape in SHAPES:
        rates = {
            weight: _measure_false_positives(SignatureScheme(*shape, weight), hashes)
            for weight in range(1, 7)
        }
        weight = next(weight for weight, rate in rates.items() if rate < min(rates.values()) + 0.01)
        scheme = SignatureScheme(*shape, weight)
        segments = (
            build_index(scratch / str(scheme), documents.items(), scheme=scheme)
            .get_snapshot()
            .token_store.segments
        )
        stored = sum(array.nbytes for segment in segments for array in segment.file.arrays.values())
        measured.append((rates[weight], stored / size, scheme))
    best = min(entry for entry in measured if entry[1] <= MAX_SIZE_RATIO)[2]
    rows = [
        [
            *scheme,
            f"{rate:.1%}",
            f"{size_ratio:.2f}x",
            "best" * (scheme == best),
            "default" * (scheme == SignatureScheme()),
        ]
        for rate, size_ratio, scheme in measured
    ]
    header = [
        "Block",
        "Width",
        "Fingerprint bits",
        "False positives",
        "Size, uncompressed",
        f"Within {MAX_SIZE_RATIO}x",
        "",
    ]
    print_table("Signature schemes on 20news", header, rows)


def _measure_false_positives(scheme, hashes):
    """Return the fraction of positions at which the signatures match an absent term."""
    blocks = np.arange(len(hashes) // scheme.block_length)
    rows = np.arange(len(blocks) * scheme.block_length).reshape(len(blocks), -1)
    signatures, random = Signatures(scheme, compute_signatures(scheme, hashes, rows)), Random(0)
    masks = [signatures.match_single_block(blocks, random.getrandbits(64)) for _ in range(500)]
    return np.bitwise_count(masks).mean() / scheme.block_length


def signatures(scratch, options):
    """Compare the default index with one whose fingerprints have no bits and so prune nothing."""
    unsigned, signed = (
        build_index(scratch / str(scheme), load_texts("text").items(), scheme=scheme).get_snapshot()
        for scheme in (SignatureScheme(weight=0), SignatureScheme())
    )

    def sample_parsed(length, count):
        return [
            Query(pattern.query).pattern for pattern in sample_patterns("text", length, count, options.seed)
        ]

    groups = {f"{length} terms": sample_parsed(length, options.patterns) for length in LENGTHS}
    # Keep the 10% of patterns whose rarest term is most frequent.
    common = sorted(
        sample_parsed(4, 10 * options.patterns),
        key=lambda pattern: -IndexLookup(signed).estimate_frequency(pattern.sequences[0]),
    )
    groups["4 common terms"] = common[: options.patterns]
    rows = []
    for name, patterns in groups.items():
        calls = [
            partial(_count_tokens_read, pattern, snapshot)
            for pattern in patterns
            for snapshot in (unsigned, signed)
        ]
        tokens_read, times = [call() for call in calls], measure_milliseconds(calls)
        rows.append(
            [
                name,
                *(
                    float(mean(measurements[side::2]))
                    for measurements in (tokens_read, times)
                    for side in (0, 1)
                ),
            ]
        )
    header = ["Patterns", "Tokens read without", "with", "Ms to match without", "with"]
    print_table("What signatures save on 20news, means", header, rows)


def _count_tokens_read(pattern, snapshot):
    match_pattern(pattern, lookup := IndexLookup(snapshot))
    return lookup.tokens_read
