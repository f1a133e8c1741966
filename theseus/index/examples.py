"""Query by example: derive queries from a sample text and example values that occur in it.

A candidate query uses the words around the values as its literals. It scores well if, in many documents, it
captures values of the same type and between the same punctuation as the examples, and few others.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product, takewhile
from typing import NamedTuple

from theseus.errors import InputError
from theseus.index.language.pattern import TermSequence
from theseus.index.language.query import Query
from theseus.index.language.scanning import TokenizedText
from theseus.index.language.syntax import MAX_LENGTH
from theseus.index.language.tokens import sanitize_text
from theseus.index.matches import Match, Matches

MAX_EXAMPLES = 20
MAX_EXAMPLE_TOKENS = 200

_MAX_PROPOSALS = 3
_MAX_CONTEXT_TOKENS = 3
_MAX_OCCURRENCES = 6
_MAX_FIELD_GAP = 60
_MAX_SCORED_MATCHES = 100
_PUNCTUATION_WINDOW = 8
_BREADTH_EXPONENT = 0.25
_DELETE_BLANKS = str.maketrans("", "", " \t\r\xa0")

Span = tuple[int, int]
ValueFeatures = tuple[str, str, str, bool]
SearchFunction = Callable[[Query, int, int], Matches]
"""Searches the indexed documents, given a query, a limit and a number of context tokens."""


class QueryProposal(NamedTuple):
    query: Query
    in_sample: list[list[str]]
    """The values of each match in the sample."""
    total: int
    """The number of matches in the index."""


class _CandidateQuery(NamedTuple):
    text: str
    literals: tuple[str, ...]
    skipped_finds: tuple[int, ...] = ()
    """The indexes of the Finds that only skip the text between two values."""

    @property
    def starts_with_literal(self) -> bool:
        return not self.text.startswith("#")


def propose_queries(
    samples: Iterable[str], values: Sequence[str], search: SearchFunction
) -> list[QueryProposal]:
    """Return up to `_MAX_PROPOSALS` queries that capture all `values` in a sample, best first.

    `values` are tried as examples of one field and as the fields of one record. Raises `InputError` if a
    value is missing from a sample or no query captures them all.
    """
    search = cache(search)
    scored = [entry for sample in samples for entry in _score_candidates(sample, values, search)]
    if not scored:
        raise InputError(
            f"no single query captures all of {list(values)!r}: the values share no adjacent word "
            "and are not close together. Pass them one at a time."
        )
    # Of queries with the same results, keep only the best.
    distinct: dict[tuple[str, int], QueryProposal] = {}
    for _, proposal in sorted(scored, key=lambda entry: (-entry[0], len(entry[1].query.text))):
        if all(proposal.query != other.query for other in distinct.values()):
            distinct.setdefault((repr(proposal.in_sample), proposal.total), proposal)
        if len(distinct) == _MAX_PROPOSALS:
            break
    return list(distinct.values())


def _score_candidates(
    sample: str, values: Sequence[str], search: SearchFunction
) -> Iterator[tuple[float, QueryProposal]]:
    annotated = _AnnotatedSample(sanitize_text(sample), values)
    candidates = dict.fromkeys([*annotated.generate_field_queries(), *annotated.generate_record_queries()])
    for candidate in (candidate for candidate in candidates if len(candidate.text) <= MAX_LENGTH):
        query = Query(candidate.text)
        hits = [hit.spans for hit in query.scan(annotated.tokens)]
        if annotated.captures_all_examples(hits):
            index_matches = search(query, _MAX_SCORED_MATCHES, 1)
            captured_values = [[sample[start:end] for start, end in spans] for spans in hits]
            yield (
                annotated.score_candidate(candidate, hits, index_matches),
                QueryProposal(query, captured_values, index_matches.total),
            )


def build_containment_query(values: Sequence[str]) -> Query:
    """Return a query that matches the documents containing all `values`."""
    first, *others = (" ".join(tokens.words) for tokens in _tokenize_examples(values))
    return Query(" ".join([first, *(f'@"{other}"' for other in others)]))


def _tokenize_examples(values: Sequence[str]) -> list[TokenizedText]:
    if not 0 < len(values) <= MAX_EXAMPLES:
        raise InputError(f"expected 1 to {MAX_EXAMPLES} example values, got {len(values)}.")
    tokenized = [TokenizedText(value) for value in dict.fromkeys(values)]
    for value in tokenized:
        if not 0 < len(value.terms) <= MAX_EXAMPLE_TOKENS:
            raise InputError(
                f"an example must have 1 to {MAX_EXAMPLE_TOKENS} tokens, "
                f"got {len(value.terms)} in {value.text[:60]!r}."
            )
    return tokenized


class _AnnotatedSample:
    """A sample text with the occurrences of each example value."""

    def __init__(self, sample: str, values: Sequence[str]) -> None:
        self.sample = sample
        self.tokens = TokenizedText(sample)
        self.words = self.tokens.words
        self.occurrences = [self._find_occurrences(value) for value in _tokenize_examples(values)]
        """For each value, the token ranges at which it occurs, most likely first."""
        self.spans = [
            {self._to_character_span(occurrence) for occurrence in occurrences}
            for occurrences in self.occurrences
        ]

    def _find_occurrences(self, example: TokenizedText) -> list[Span]:
        value, terms = example.text, example.terms
        starts = self.tokens.find_occurrences(
            TermSequence(tuple(enumerate(terms)), len(terms)), None
        ).tolist()
        if not starts:
            containing_word = next(
                (word for word in self.words if value.strip().casefold() in word.casefold()), None
            )
            hint = (
                f' Values are whole tokens: did you mean "{containing_word[:60]}"?' if containing_word else ""
            )
            raise InputError(f'"{value}" is not in the text of the sample.{hint}')
        occurrences = [(start, start + len(terms)) for start in starts]
        # A value delimited by punctuation is more likely to be a field than part of a sentence.
        return sorted(
            occurrences,
            key=lambda occurrence: (
                -sum(map(bool, _extract_features(self.sample, self._to_character_span(occurrence))[1:3]))
            ),
        )

    def _to_character_span(self, occurrence: Span) -> Span:
        return int(self.tokens.starts[occurrence[0]]), int(self.tokens.ends[occurrence[1] - 1])

    def generate_field_queries(self) -> Iterator[_CandidateQuery]:
        """Yield candidates that treat the values as examples of one field."""
        lengths = [occurrences[0][1] - occurrences[0][0] for occurrences in self.occurrences]
        for start, end in min(self.occurrences, key=len)[:_MAX_OCCURRENCES]:
            for before, after in self._generate_contexts(start, end):
                for find_syntax in _format_finds(lengths, is_enclosed=bool(before and after)):
                    if before or after:
                        yield _CandidateQuery(" ".join([*before, find_syntax, *after]), (*before, *after))

    def generate_record_queries(self) -> Iterator[_CandidateQuery]:
        """Yield candidates that treat the values as the fields of one record."""
        for start, _ in (
            min(self.occurrences, key=len)[:_MAX_OCCURRENCES] if len(self.occurrences) > 1 else ()
        ):
            fields = sorted(
                min(occurrences, key=lambda occurrence: abs(occurrence[0] - start))
                for occurrences in self.occurrences
            )
            gaps = [self.words[first[1] : second[0]] for first, second in pairwise(fields)]
            if all(0 <= second[0] - first[1] <= _MAX_FIELD_GAP for first, second in pairwise(fields)):
                contexts = self._generate_contexts(fields[0][0], fields[-1][1])
                for (before, after), edge_word_count, is_variable in product(
                    contexts, (0, 1, 2), (False, True)
                ):
                    if candidate := _build_record_query(
                        fields, [before, *gaps, after], edge_word_count, is_variable
                    ):
                        yield candidate

    def _generate_contexts(self, start: int, end: int) -> Iterator[tuple[list[str], list[str]]]:
        for before, after in product(range(_MAX_CONTEXT_TOKENS + 1), repeat=2):
            yield self.words[max(0, start - before) : start], self.words[end : end + after]

    def captures_all_examples(self, hits: list[tuple[Span, ...]]) -> bool:
        captured = {span for spans in hits for span in spans}
        return not any(captured.isdisjoint(spans) for spans in self.spans)

    def score_candidate(
        self, candidate: _CandidateQuery, hits: list[tuple[Span, ...]], index_matches: Matches
    ) -> float:
        """Score `candidate` by the precision, number and spread of its `hits` and `index_matches`."""
        example_spans = set().union(*self.spans)
        example_features = {
            _extract_features(self.sample, span) for spans in hits for span in spans if span in example_spans
        }
        similarities: dict[tuple[str, ...], float] = {}
        for text, spans in [
            *((self.sample, spans) for spans in hits[:_MAX_SCORED_MATCHES]),
            *map(_get_excerpt_spans, index_matches),
        ]:
            fields = [span for index, span in enumerate(spans) if index not in candidate.skipped_finds]
            values = tuple(text[start:end] for start, end in fields)
            similarities[values] = min(
                max(
                    _compute_similarity(_extract_features(text, span), features)
                    for features in example_features
                )
                for span in fields
            )
        total_similarity = sum(similarities.values())
        estimated_matches = total_similarity * max(
            1, len(hits) / _MAX_SCORED_MATCHES, index_matches.total / _MAX_SCORED_MATCHES
        )
        # Template words occur in many documents, and data words, such as a name, in few.
        document_count = len({(match.source, match.document) for match in index_matches})
        breadth = (1 + document_count * index_matches.total / max(1, len(index_matches))) ** _BREADTH_EXPONENT
        # A word before a colon labels the value, so further literals add little evidence.
        has_label = candidate.starts_with_literal and any(
            features[1].endswith((":", "=")) for features in example_features
        )
        confidence = _estimate_confidence(candidate.literals, has_label=has_label) * 0.8 ** len(
            candidate.skipped_finds
        )
        return float(
            (total_similarity / len(similarities)) ** 2 * math.log1p(estimated_matches) * breadth * confidence
        )


def _format_finds(lengths: Sequence[int], *, is_enclosed: bool) -> list[str]:
    """Return a fixed-length Find if all `lengths` are equal, and a variable one if `is_enclosed`."""
    fixed = [f"#Find[{lengths[0]}]"] if len(set(lengths)) == 1 else []
    return [*fixed, f"#Find[1,{2 * max(lengths) + 2}]"] if is_enclosed else fixed


def _build_record_query(
    fields: list[Span], gaps: list[list[str]], edge_word_count: int, is_variable: bool
) -> _CandidateQuery | None:
    """Build a query with one Find per field between the words of `gaps`; None if it has no literal.

    If `edge_word_count` is not 0, an inner gap keeps only that many words at each end.
    """
    parts, literals = [*gaps[0]], [*gaps[0]]
    skipped_finds: list[int] = []
    for index, (start, end) in enumerate(fields):
        gap = gaps[index + 1]
        parts.append(_format_finds([end - start], is_enclosed=is_variable and bool(gaps[index] and gap))[-1])
        if edge_word_count and len(gap) > 2 * edge_word_count and index + 1 < len(fields):
            skipped_finds.append(index + len(skipped_finds) + 1)
            parts += [
                *gap[:edge_word_count],
                f"#Find:between{index + 1}[0,{2 * len(gap)}]",
                *gap[-edge_word_count:],
            ]
            literals += gap[:edge_word_count] + gap[-edge_word_count:]
        else:
            parts += gap
            literals += gap
    text = " ".join(parts)
    return _CandidateQuery(text, tuple(literals), tuple(skipped_finds)) if literals else None


def _estimate_confidence(literals: Sequence[str], *, has_label: bool) -> float:
    """Estimate the probability that a match of `literals` is not accidental.

    Each label raises it. A literal with a digit is probably data, and lowers it.
    """
    labels = [word for word in literals if not any(map(str.isdigit, word))]
    # More than two good labels would only overfit the query to its sample.
    evidence = min(2, 0.8 * has_label + sum(1 if len(word) > 3 else 0.5 for word in labels)) or 0.1
    return float((1 - 0.5**evidence) * 0.7 ** (len(literals) - len(labels)))


def _extract_features(text: str, span: Span) -> ValueFeatures:
    """Return the type of the value at `span`, the punctuation on each side, and whether it is multiline."""
    start, end = span
    value = text[start:end]
    first = value[:1]
    kind = "@" if "@" in value else "9" if first.isdigit() else "a" if first.isalpha() else "$"
    before, after = (
        text[max(0, start - _PUNCTUATION_WINDOW) : start][::-1],
        text[end : end + _PUNCTUATION_WINDOW],
    )
    return kind, _get_leading_punctuation(before), _get_leading_punctuation(after), "\n" in value


def _get_leading_punctuation(text: str) -> str:
    """Return the punctuation and line breaks at the start of `text`."""
    return "".join(takewhile(lambda character: not character.isalnum(), text)).translate(_DELETE_BLANKS)


def _compute_similarity(first: ValueFeatures, second: ValueFeatures) -> float:
    return 0.5 ** sum(left != right for left, right in zip(first, second, strict=True))


def _get_excerpt_spans(match: Match) -> tuple[str, list[Span]]:
    """Return the text of `match.excerpt`, and the spans of the values relative to it."""
    text = "".join(part for part, _ in match.excerpt)
    origin = match.start - (len(match.excerpt[0][0]) if match.excerpt[0][1] == "context" else 0)
    return text, [(start - origin, end - origin) for start, end in match.spans]
