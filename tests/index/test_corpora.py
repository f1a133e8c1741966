"""On real mail and XML, the index returns the same matches as the reference scan."""

from random import Random

import pytest

from tests.index.oracle import ReferenceQuery, generate_query, normalize_token, tokenize_reference
from tests.support.dependencies import get_corpus_directory
from theseus.index.files.text_extraction import extract_file_text
from theseus.workspace.search import WorkspaceSearch

FIXED_QUERIES = {
    "20news": [
        ReferenceQuery(["from", (1, 4), "subject"], [(["Princeton"], (12, 2))]),
        ReferenceQuery(["organization", (1, 5), "lines", (1, 1)], [(["princeton", "university"], None)]),
        ReferenceQuery(["the", (1, 1), "of", "the", "shuttle"], []),
    ],
    "dblp": [ReferenceQuery(["of", (1, 1), "services"], []), ReferenceQuery(["JÜRGEN", (1, 1)], [])],
}


@pytest.mark.parametrize("name", FIXED_QUERIES)
def test_results_equal_reference_scan(tmp_path, name):
    directory, search = get_corpus_directory(name), WorkspaceSearch(tmp_path, lambda: None)
    [update] = search.index(directory)
    assert not update.skipped
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}
    texts = {document: "".join(extract_file_text(paths[document])) for document in sorted(paths)}
    normalized = {document: normalize_token(text) for document, text in texts.items()}
    tokens = {}
    random = Random(name)
    queries = [*FIXED_QUERIES[name]]
    while len(queries) < 12:
        text = random.choice(list(texts.values()))
        start = random.randrange(len(text))
        query = generate_query(random, text[start : start + 400])
        # The reference scan is slow, so only queries with a rare word are used.
        if not query.focuses and any(isinstance(word, str) and len(word) > 8 for word in query.elements):
            queries.append(query)
    matched_count = 0
    for query in queries:
        words = [*query.elements, *(word for phrase, _ in query.focuses for word in phrase)]
        documents = list(texts)
        for word in sorted(
            (normalize_token(word) for word in words if isinstance(word, str)), key=len, reverse=True
        ):
            documents = [document for document in documents if word in normalized[document]]
        expected = []
        for document in documents:
            text = texts[document]
            tokens[document] = tokens.get(document) or tokenize_reference(text)
            for start, end, spans in query.scan(text, tokens[document]):
                expected.append(
                    (document, start, end, [text[value_start:value_end] for value_start, value_end in spans])
                )
        assert [
            (match.document, match.start, match.end, match.values) for match in search.find(str(query))
        ] == expected
        matched_count += bool(expected)
    assert matched_count >= 8
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) <= 1.1 * sum(
        path.stat().st_size for path in paths.values()
    )
