"""The query language: matching semantics and syntax errors."""

import pickle
import re
from random import Random

import pytest

from theseus.errors import InputError
from theseus.index import DocumentKey, Index, Query

MAIL = "From: strom@watson.ibm.com\nSubject: Re: Princeton\n\nSent at 7:44, for $1,299.00 (5%)."


def scan_values(query, text):
    return [[text[start:end] for start, end in hit.spans] for hit in Query(query).scan(text)]


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("from #Find[1] subject @Princeton <-5,2>", MAIL, [["strom@watson.ibm.com"]]),
        ("from #Find [1]subject @princeton<-4, 0>", MAIL, [["strom@watson.ibm.com"]]),
        ("from #Find[1] subject @Princeton <-3,2>", MAIL, []),
        ("from #Find[1] subject @Harvard", MAIL, []),
        ('@"re princeton" sent at #find[1]', MAIL, [["7:44"]]),
        ("sent #Find[1] @“re princeton” <0,2> @from", MAIL, [["at"]]),
        ("for $#Find[1] #Find[2]", MAIL, [["1,299.00", "5%"]]),
        ("#Find[1] subject", MAIL, [["strom@watson.ibm.com"]]),
        ("strom@watson.ibm.com subject", MAIL, [[]]),
        ("watson", MAIL, []),
        ("a #Find[1,9] b", "a 1 a 2 b b", [["1 a 2"], ["2"]]),
        ("a #Find[1,2] b #Find[1] c", "a x b b y c", [["x b", "y"]]),
        ("a #Find[0,1] b", "a b a x b", [[""], ["x"]]),
        ("a a", "a a a", [[], []]),
        ("strasse #Find[1]", "STRAßE  Ｎｏ１", [["Ｎｏ１"]]),
        ("ｃａｆé #Find[1]", "Cafe\u0301 noir", [["noir"]]),
        ("we don't #Find[1]", "We don’t sell; we don't share", [["sell"], ["share"]]),
        ("東京 #Find[1]", "東京都に住む", [["都"]]),
        ("C# #1 #Find[1]", "C# #1 rocks", [["rocks"]]),
        ('"@home #Find[1]" #Find[1]', "@home #Find[1] now", [["now"]]),
        ("price < 5 #Find[1]", "price < 5 euros", [["euros"]]),
        ("<b> #Find[1]", "<b>bold</b>", [["bold"]]),
    ],
)
def test_query_captures_expected_values(query, text, expected):
    assert scan_values(query, text) == expected


def test_pattern_repr_is_stable():
    """Agent state stores a hash of this string."""
    assert repr(Query('a #Find:x[1,3] b @"c d" <-5,2>').pattern) == (
        "Pattern(runs=(Run(literals=((0, 'a'),), length=1), Run(literals=((0, 'b'),), length=1)), "
        "gaps=((1, 3),), "
        "captures=(Capture(name='x', start=Place(run=0, offset=1), end=Place(run=1, offset=0)),), "
        "focuses=(Focus(phrase=Run(literals=((0, 'c'), (1, 'd')), length=2), range=(5, 2)),))"
    )


def test_capture_names_and_pickling():
    assert Query("a #Find[1]").names == ("value",)
    assert Query("a #Find[1] #Find:größe[1,2] b #Find[1]").names == ("value1", "größe", "value3")
    assert pickle.loads(pickle.dumps(Query("a #Find[1]"))) == Query("a #Find[1]")


@pytest.mark.parametrize(
    ("query", "column", "hint"),
    [
        ("", 1, "at least one word"),
        ("@Princeton", 1, "at least one word"),
        ("-- #Find[1]", 4, "at least one word"),
        ("a #Find[1,3]", 3, "a word on each side"),
        ("#Find[1] #Find[1,3] b", 10, "a word on each side"),
        ("a #Find[1,3] #Find[1,2] b", 14, "a word on each side"),
        ("a #Find b", 3, "#Find[2]"),
        ("a #Fnid[1]", 3, "#Find[2]"),
        ("a #Find[1-3] b", 3, "#Find[1,5]"),
        ("a #Find[3,1] b", 9, "#Find[1,3]"),
        ("a #Find[0] b", 9, "at least one token"),
        ("a #Find:1st[1]", 9, "starts with a letter"),
        ("a #Find:x[1] #Find:x[1]", 14, 'named "x"'),
        ("a #Find[1] #Find:value1[1]", 12, 'named "value1"'),
        ("a @ b", 3, "no space after"),
        ('a @"b c', 3, "never closed"),
        ("a <-5,2>", 3, "follow a focus"),
        ("a @b <-5,2> <-1,1>", 13, "follow a focus"),
        ("a @b <5,2>", 6, "<-5,2>"),
        ("a @b <-5>", 6, "<-5,2>"),
        ("a @b <-5,2", 6, "<-5,2>"),
        ("a @b <5>", 6, "<-5,2>"),
        ("a @b <5,2", 6, "<-5,2>"),
        pytest.param(f"a #Find[{'9' * 5000}]", 9, "at most 1,000,000", id="huge count"),
        pytest.param("a" + " #Find[1]" * 101, 903, "at most 100 Finds", id="many Finds"),
        pytest.param("a " * 6000, 10_001, "at most 10,000 characters", id="long"),
    ],
)
def test_syntax_error_reports_column(query, column, hint):
    with pytest.raises(InputError, match=f"column {column}: .*{re.escape(hint)}"):
        Query(query)


def test_random_input_parses_or_raises_input_error(tmp_path):
    index = Index(tmp_path)
    with index.update() as writer:
        writer.put_document(DocumentKey("", "doc"), ["a b 1 a é 東 b b"], 0, 0)
    parts = [
        "#Find",
        "#find:",
        "[",
        "]",
        "[1]",
        "[0,2]",
        "[999999]",
        "<",
        ">",
        "<-1,3>",
        "<-0,1000000>",
        "@",
        "@a",
    ]
    parts += [*" " * 6, *'aab1,-"“”é東\0\ud800\n٣²ſİ', " a ", " b ", " #Find[1] ", " #Find[0,1000000] b"]
    random, accepted_count = Random(3), 0
    for _ in range(4000):
        text = "".join(random.choices(parts, k=random.randint(0, 9)))
        try:
            query = Query(text)
        except InputError as error:
            assert "column" in str(error)
        else:
            accepted_count += 1
            assert [(match.start, match.end) for match in index.find(query)] == [
                hit[:2] for hit in query.scan("a b 1 a é 東 b b")
            ], text
    assert accepted_count > 1000


def test_mutated_query_parses_or_raises_input_error(tmp_path):
    text = f"{MAIL} it’s ﬁn ½ ㎡ ﷺ İ ß? 東京"
    index = Index(tmp_path)
    with index.update() as writer:
        writer.put_document(DocumentKey("", "doc"), [text], 0, 0)
    seeds = [
        "from #Find[1] subject @Princeton <-5,2>",
        'at #Find:x[0,3] $ @"東京"',
        "#Find[1] fin #Find[1,4] ss",
    ]
    random, matched_count = Random(4), 0
    for _ in range(2000):
        mutated = list(random.choice(seeds))
        for _ in range(random.randint(1, 3)):
            offset, source_text = random.randint(0, len(mutated)), random.choice([*seeds, text])
            inserts = [
                "",
                chr(random.randrange(0x3000)),
                source_text[random.randrange(len(source_text)) :][:6],
            ]
            mutated[offset : offset + random.randint(0, 3)] = random.choice(inserts)
        try:
            query = Query("".join(mutated))
        except InputError as error:
            assert "column" in str(error)
        else:
            hits = query.scan(text)
            assert [(match.start, match.end, tuple(match.spans)) for match in index.find(query)] == hits, (
                query
            )
            matched_count += bool(hits)
    assert matched_count > 50


def test_results_over_token_limit_are_rejected(tmp_path):
    index = Index(tmp_path)
    with index.update() as writer:
        writer.put_document(DocumentKey("", "doc"), ["a " * 20_000], 0, 0)
    assert index.find("a #Find[10000]", limit=1).total == 10_000
    with pytest.raises(InputError, match="Shorten the Finds"):
        index.find("a #Find[10000]")
