"""Filters that work on a page's source, and filters with a separator."""

import pytest

from theseus import InputError
from theseus.conditions import Condition
from theseus.documents import Document, Filter, Wrapper

PAGE = '<ul id=a><li class=x><a href="/1">One</a> <i>new</i>, hot<!-- 3 --></li><li>Two</li></ul>'


@pytest.mark.parametrize(
    ("page", "filters", "expected"),
    [
        (PAGE, [Filter(select="a")], '<a href="/1">One</a>'),
        (PAGE, [Filter(select="//a/@href | //li[2]/text()")], "/1\nTwo"),
        (PAGE, [Filter(select="li", ignore="i"), "strip_tags"], "One , hot\nTwo"),
        (PAGE, [Filter(select="li", ignore="li.x")], "<li>Two</li>"),
        (
            PAGE,
            [Filter(select="li.x", ignore=("//@*", "i", "//li/text()", "//comment()"))],
            "<li>\n<a>One</a><!---->\n</li>",
        ),
        (PAGE, [Filter(select="table")], ""),
        ("<table><tr><td>1<td>2</table>", [Filter(select="tr"), Filter(select="td + td")], "<td>2</td>"),
        ('<?xml version="1.0"?><a xmlns:m="m"><m:Id>1</m:Id></a>', [Filter(select="Id"), "strip_tags"], "1"),
        ('{"a": [{"b": "é"}, 2]}', [Filter(select="$.a[*]")], '{"b": "é"}\n2'),
        ('{"b": 1, "a": {"c": 2}}', ["indent_json", Filter(keep='^ {4}"')], '"a": {\n"b": 1'),
        ("a\tb\r\n  c\r\nd e", [Filter(keep=r"\t|^ ")], "a b\nc"),
        ("  a\nb", ["trim", Filter(keep="^a")], "a"),
        ("b,a,b,c", [Filter(unique=","), Filter(sort=","), Filter(reverse=",")], "c,b,a"),
        ("<b>1</b> " + "<" * 200_000, ["strip_tags", Filter(extract=r"\d")], "1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_filters_on_a_source(page, filters, expected):
    assert Wrapper(format="text", filters=filters).read(Document(page.encode())).records == [
        {"text": expected}
    ]


@pytest.mark.parametrize(
    ("format", "entry", "expected_message"),
    [
        (None, Filter(select="a"), "format: text"),
        (None, "strip_tags", "format: text"),
        ("text", Filter(select="a::text"), "XPath"),
        ("text", Filter(select="$.a", ignore="$.b"), "only to HTML and XML"),
        ("text", Filter(keep="a", ignore="b"), "no effect"),
        ("text", Filter(sort=""), "separator of sort is empty"),
    ],
)
def test_invalid_filter_is_rejected(format, entry, expected_message):
    with pytest.raises(InputError, match=expected_message) as raised:
        Wrapper(format=format, filters=[entry])
    assert raised.value.key_path == ("filters", 0)


def test_added_lines():
    condition = Condition('added(text, previous.text) == "b"')
    assert condition({"text": "a\nb"}, {"text": "c\na"}) and condition({"text": "b"}, None)
    assert not condition({"text": "b"}, {"text": "b"}) and not condition({"text": None}, {"text": "a"})
