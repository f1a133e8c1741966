"""Calling extractors, through the segment cache if it is enabled, and within their budgets."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from time import perf_counter

from xxhash import xxh3_128_digest

from theseus.extraction.extractors import Extractor, ExtractorError, Mention, Refusal
from theseus.extraction.reuse.capture import decode_mentions, encode_mentions
from theseus.extraction.reuse.metrics import UnitMetrics
from theseus.formatting import truncate_text

SegmentLookup = Callable[[Collection[bytes]], Mapping[bytes, bytes]]
"""Returns the encoded mentions for each of the hashes that is in the segment cache."""


class BatchItemError(Exception):
    """The extractor raised `__cause__` on the text at `index` in the batch."""

    def __init__(self, index: int) -> None:
        self.index = index


def describe_refusal(text: str) -> str:
    excerpt = truncate_text(" ".join(text.split()), 80)
    return f'the language model refused the text "{excerpt}". Use another model, or "ignore" that text'


class BlackboxRunner:
    def __init__(
        self, lookup: SegmentLookup = lambda hashes: {}, budget_used: Mapping[str, int] | None = None
    ) -> None:
        self._lookup = lookup
        self.new_segments: dict[bytes, bytes] = {}
        """Entries to add to the segment cache."""
        self.budget_used = Counter(budget_used)
        """The number of texts passed to each extractor that has a budget, by fingerprint."""
        self.refused_texts: list[str] = []

    def extract_uncached(
        self, extractor: Extractor, texts: Sequence[str], use_candidates: bool, metrics: UnitMetrics
    ) -> Iterator[list[Mention]]:
        """Yield the mentions of each of `texts`. Raises `BatchItemError` on a failure or a spent budget."""
        allowed_texts = texts
        if extractor.budget is not None:
            allowed_texts = texts[: max(0, extractor.budget - self.budget_used[extractor.fingerprint])]
            self.budget_used[extractor.fingerprint] += len(allowed_texts)
        start_time, finished_count = perf_counter(), 0
        try:
            if allowed_texts:
                for mentions in extractor.extract_mentions(allowed_texts, use_candidates=use_candidates):
                    if type(mentions) is Refusal:
                        self.refused_texts.append(texts[finished_count])
                    yield mentions
                    finished_count += 1
            if finished_count < len(texts):
                raise ExtractorError(
                    f"its budget of {extractor.budget} texts is spent, "
                    f"with at least {len(texts) - finished_count} remaining. "
                    "The results so far are cached: run again to continue, or raise budget."
                )
        # An extractor that calls `sys.exit` must fail the run, not end it with a success status.
        except (Exception, SystemExit) as error:
            raise BatchItemError(min(finished_count, len(texts) - 1)) from error
        metrics.extract_seconds += perf_counter() - start_time
        metrics.extracted_characters += sum(map(len, texts))
        metrics.window_count += len(texts)

    def extract_cached(
        self, extractor: Extractor, texts: Sequence[str], use_candidates: bool, metrics: UnitMetrics
    ) -> list[list[Mention]]:
        """Return the mentions of each of `texts`, calling `extractor` once for each distinct cache miss."""
        prefix = f"{extractor.fingerprint}{use_candidates and extractor.find_candidates is not None}"
        hashes = {text: xxh3_128_digest((prefix + text).encode()) for text in dict.fromkeys(texts)}
        cached = self._lookup([digest for digest in hashes.values() if digest not in self.new_segments])
        mentions_by_text, missing_texts = {}, []
        for text, digest in hashes.items():
            if encoded := cached.get(digest) or self.new_segments.get(digest):
                mentions_by_text[text] = decode_mentions(encoded)
            else:
                missing_texts.append(text)
        results = self.extract_uncached(extractor, missing_texts, use_candidates, metrics)
        try:
            for text, mentions in zip(missing_texts, results, strict=True):
                mentions_by_text[text] = mentions
                if type(mentions) is not Refusal:
                    self.new_segments[hashes[text]] = encode_mentions(mentions)
        except BatchItemError as error:
            error.index = texts.index(missing_texts[error.index])
            raise
        return [mentions_by_text[text] for text in texts]
