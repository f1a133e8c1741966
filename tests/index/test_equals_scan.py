"""After any sequence of updates and merges, the index returns the same matches as the reference scan."""

from collections import Counter
from random import Random

import pytest

from tests.index.oracle import edit_randomly, generate_query, generate_random_text, tokenize_reference
from theseus.index import DocumentKey, Index, Match, Query, arrays, catalog, lookup
from theseus.index.language.tokens import sanitize_text, tokenize
from theseus.index.segments.signatures import SignatureScheme
from theseus.index.segments.token_store import BuildLimits

SCHEMES = [SignatureScheme(), SignatureScheme(8, 32, 2), SignatureScheme(32, 64, 2)]
TINY_LIMITS = BuildLimits(batch_characters=150, segment_tokens=400)


def replace_nuls(text):
    return text.replace("\0", "\ufffd")


def test_tokenizer_equals_reference():
    random = Random(1)
    for _ in range(1500):
        text = "".join(random.choices("ab1٣²é\u0301 ..@'’+-_,:/$€%％東々か\n\0😀", k=random.randint(0, 14)))
        starts, ends = tokenize(sanitize_text(text))
        assert list(zip(starts, ends, strict=True)) == tokenize_reference(text).spans, text


def test_scan_equals_reference():
    random = Random(2)
    matched_count = 0
    for _ in range(400):
        text = generate_random_text(random, random.randint(0, 80))
        query = generate_query(random, text)
        expected = query.scan(text)
        assert Query(str(query)).scan(text) == expected, (str(query), text)
        matched_count += bool(expected)
    assert matched_count > 150


def apply_random_update(random, writer, histories, time):
    key = DocumentKey(random.choice("st"), f"doc{random.randrange(4)}")
    action = random.random()
    if action < 0.08:
        writer.remove_document(key)
        histories.pop(key, None)
    elif action < 0.2:
        text = generate_random_text(random, random.choice([0, 3, 600]))
        split_offset = random.randint(0, len(text))
        writer.put_document(key, [text[:split_offset], text[split_offset:]], time, time)
        histories[key] = {time: text}
    else:
        history = histories.setdefault(key, {})
        history[time] = (
            edit_randomly(random, history[max(history)]) if history else generate_random_text(random, 150)
        )
        writer.add_version(key, history[time], time, time)


def assert_equal_to_scan(index, histories, query, tokens):
    """Assert that each version has exactly its reference matches, joined into the fewest results."""
    matches = index.find(str(query), context=2)
    assert [(match.source, match.document) for match in matches] == sorted(
        (match.source, match.document) for match in matches
    )
    assert {(match.source, match.document) for match in matches} <= histories.keys()
    for key, history in histories.items():
        document_matches = [match for match in matches if (match.source, match.document) == key]
        previous_values, new_match_count = Counter(), 0
        for time, text in history.items():
            hits = query.scan(text, tokens[text])
            values = Counter(
                tuple(replace_nuls(text[value_start:value_end]) for value_start, value_end in spans)
                for _, _, spans in hits
            )
            assert (
                Counter(
                    tuple(match.values)
                    for match in document_matches
                    if match.first_seen <= time <= match.last_seen
                )
                == values
            )
            ending_matches = [match for match in document_matches if match.last_seen == time]
            locations = [(match.start, match.end, tuple(match.spans)) for match in ending_matches]
            assert locations == [hit for hit in hits if hit in locations or time == max(history)]
            for match in ending_matches:
                assert match.gone_by == min((later for later in history if later > time), default=None)
                assert "".join(part for part, kind in match.excerpt if kind != "context") == replace_nuls(
                    text[match.start : match.end]
                )
                assert "".join(part for part, _ in match.excerpt) in replace_nuls(text)
            new_match_count += (values - previous_values).total()
            previous_values = values
        assert len(document_matches) == new_match_count
    return len(matches)


@pytest.mark.parametrize("seed", range(4))
def test_single_version_documents_equal_reference(tmp_path, seed):
    matched_count = 0
    random, texts = Random(seed), {}
    index = Index(tmp_path, SCHEMES[seed % 3], TINY_LIMITS if seed % 2 else BuildLimits())
    for _ in range(5):
        with index.update() as writer:
            for name in random.sample("abcdefghijklmnop", 3):
                texts[name] = generate_random_text(random, random.choice([0, 2, 30, 150]))
                writer.put_document(DocumentKey("", name), [texts[name]], 7, 0)
            writer.remove_document(DocumentKey("", name := random.choice(list(texts))))
            del texts[name]
        tokens = {name: tokenize_reference(text) for name, text in texts.items()}
        for _ in range(60):
            query = generate_query(random, random.choice(list(texts.values())))
            query.focuses = []
            matches = index.find(str(query))
            matched_count += bool(matches)
            assert matches == [
                Match(
                    source="",
                    document=name,
                    values=[replace_nuls(text[slice(*span)]) for span in spans],
                    start=start,
                    end=end,
                    spans=spans,
                    first_seen=7,
                    last_seen=7,
                    gone_by=None,
                )
                for name, text in sorted(texts.items())
                for start, end, spans in query.scan(text, tokens[name])
            ]
    assert matched_count > 50


@pytest.mark.parametrize("seed", range(8))
def test_random_updates_equal_reference(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(catalog, "_POSITIONS_PER_GROUP", 500 if seed % 3 else 10**6)
    monkeypatch.setattr(arrays, "_CHUNK_SIZE", 97 if seed % 2 else 10**6)
    if seed < 6:
        # These texts are so short that the pruning would otherwise be skipped.
        for threshold in ("_MAX_SCANNED_BLOCKS", "_MAX_UNPRUNED_CANDIDATES", "_PROBE_COST"):
            monkeypatch.setattr(lookup, threshold, 0 if seed % 4 or "MAX" in threshold else 1e9)
    random = Random(seed)
    index = Index(tmp_path, SCHEMES[seed % 3], TINY_LIMITS if seed % 2 else BuildLimits())
    histories, times, total = {}, iter(range(1, 1000)), 0
    for _ in range(8):
        with index.update() as writer:
            if histories and random.random() < 0.3:
                for key, history in list(histories.items()):
                    del history[random.choice(list(history))]
                    if not history:
                        del histories[key]
                writer.retain_labels([time for history in histories.values() for time in history])
            for _ in range(random.randint(1, 9)):
                apply_random_update(random, writer, histories, next(times))
        tokens = {
            text: tokenize_reference(text) for history in histories.values() for text in history.values()
        }
        for _ in range(10):
            query = generate_query(random, random.choice([*tokens] or [""]))
            total += assert_equal_to_scan(index, histories, query, tokens)
    assert total > 200
