import pytest

from tests.documents.pages import read_page
from theseus.documents.links import make_url_resolver


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("2.html", "https://a.example/web/https://b.example/c/2.html"),
        ("../d//2.html?x=/../y", "https://a.example/web/https://b.example/d//2.html?x=/../y"),
        ("?page=2", "https://a.example/web/https://b.example/c/1.html?page=2"),
        ("\\e\\f?g=\\", "https://a.example/e/f?g=\\"),
        ("//c.example/x/../y", "https://c.example/y"),
        ("http://c.example/x/./y#z", "http://c.example/x/y#z"),
        ("mailto:a@b.example", "mailto:a@b.example"),
    ],
)
def test_reference_is_resolved_as_in_a_browser(reference, expected):
    assert make_url_resolver("https://a.example/web/https://b.example/c/1.html")(reference) == expected


def test_query_uses_the_encoding_of_the_page():
    body = '<a href="/дом?q=дом&amp;r=&#26481;">Next</a>'.encode("cp1251")
    result = read_page(body, "text/html; charset=windows-1251", fields={"link": "a::attr(href)"}, next="a")
    expected = "https://shop.example/дом?q=%E4%EE%EC&r=%26%2326481%3B"
    assert (result.next_url, result.records[0]["link"]) == (expected, expected)
