"""Query latency, compared with the baselines and at ten times the corpus size."""

import gc
import sys
from functools import partial
from itertools import chain, islice
from pathlib import Path
from random import Random
from statistics import mean, median
from tempfile import mkdtemp

import numpy as np

from benchmarks.harness import compare_to_minimum, measure_best_seconds, print_table
from benchmarks.search import engines
from benchmarks.search.corpora import (
    LENGTHS,
    build_index,
    encipher_text,
    load_texts,
    pad_corpus,
    sample_patterns,
)

INDEXES = {"Theseus": engines.Theseus, "FTS5": engines.Fts5, "Tantivy": engines.Tantivy}
SCANS = {"re": engines.RegexScan, "ripgrep": engines.Ripgrep}


def measure_milliseconds(functions, rounds=3):
    """Return the best time of each of `functions`. Calls are interleaved to defeat caching."""
    gc.collect()
    gc.freeze()
    times = [[measure_best_seconds(function, 1) * 1000 for function in functions] for _ in range(rounds)]
    gc.unfreeze()
    return np.min(times, axis=0).tolist()


def baselines(scratch, options):
    rows, comparisons, all_times = [], [], {name: [] for name in INDEXES | SCANS}
    for kind in ("text", "HTML", "XML"):
        documents = pad_corpus(load_texts(kind), options.megabytes * 1e6)
        times = _measure_engines(scratch, kind, documents, options)
        for length in LENGTHS:
            cells = [
                f"{median(times_by_length[length]):.3g} / {mean(times_by_length[length]):.3g}"
                for times_by_length in times.values()
            ]
            rows.append([kind, length, *cells])
        mix = {name: list(chain(*by_length.values())) for name, by_length in times.items()}
        comparisons += _compare_with_targets(
            f"{kind}, {sum(map(len, documents.values())) / 1e6:.1f} MB of text", mix
        )
        for name, engine_times in mix.items():
            all_times[name] += engine_times
    print_table("Milliseconds a pattern, median / mean", ["Corpus", "Terms", *all_times], rows)
    comparisons += _compare_with_targets("all", all_times)
    print_table("Times faster than the baseline", ["Corpus", "Measure", "Theseus", "Target", ""], comparisons)


def _measure_engines(scratch, kind, documents, options):
    """Time each engine per pattern length. Indexes are interleaved so that load affects all equally."""
    engines = {
        name: engine_class(Path(mkdtemp(dir=scratch)), documents)
        for name, engine_class in (INDEXES | SCANS).items()
    }
    times = {name: {} for name in engines}
    for length in LENGTHS:
        patterns, finds, expected = sample_patterns(kind, length, options.patterns, options.seed), {}, {}
        for name, engine in engines.items():
            selected = patterns[: options.scans if name in SCANS else None]
            finds[name] = [engine.prepare(pattern) for pattern in selected]
            for pattern, find in zip(selected, finds[name], strict=True):
                digest = hash(captures := tuple(engine.normalize_captures(find())))
                if not captures or expected.setdefault(pattern, digest) != digest:
                    sys.exit(
                        f"{name} returned no spans or different spans from Theseus for {pattern.query!r}"
                    )
        index_times = iter(measure_milliseconds([find for name in INDEXES for find in finds[name]], rounds=5))
        for name in engines:
            times[name][length] = (
                measure_milliseconds(finds[name], rounds=1)
                if name in SCANS
                else list(islice(index_times, len(patterns)))
            )
    return times


def _compare_with_targets(corpus, times):
    theseus_times = times["Theseus"]
    fastest_baseline = min(("FTS5", "Tantivy"), key=lambda name: sum(times[name]))
    return [
        *(
            [
                corpus,
                f"median, {name}",
                *compare_to_minimum(median(times[name]) / median(theseus_times), 100, "x"),
            ]
            for name in SCANS
        ),
        [
            corpus,
            f"total, {fastest_baseline}",
            *compare_to_minimum(sum(times[fastest_baseline]) / sum(theseus_times), 2, "x"),
        ],
    ]


def scale(scratch, options):
    """Add nine copies of the corpus: enciphered, which keeps the match count, or with shuffled words."""
    original = load_texts("text")
    patterns = {length: sample_patterns("text", length, options.patterns, options.seed) for length in LENGTHS}
    rows = []
    for title, transform in (
        ("1x", None),
        ("10x, other words", encipher_text),
        ("10x, same words", _shuffle_words),
    ):
        copies = (
            (f"{copy_index}-{name}", transform(text, copy_index))
            for copy_index in range(1, 10 if transform else 0)
            for name, text in original.items()
        )
        index = build_index(scratch / title, chain(original.items(), copies))
        for length in LENGTHS:
            queries = [pattern.query for pattern in patterns[length]]
            matches = [len(index.find(query)) for query in queries]
            times = measure_milliseconds([partial(index.find, query) for query in queries])
            rows.append([length, title, mean(matches) * 1.0, median(times), mean(times)])
    header = ["Terms", "Corpus", "Mean matches", "Median ms", "Mean ms"]
    print_table("20news, and ten times as much", header, sorted(rows, key=lambda row: row[0]))


def _shuffle_words(text, seed):
    words = text.split(" ")
    Random(seed).shuffle(words)
    return " ".join(words)
