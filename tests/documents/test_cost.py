"""Cost estimates for native calls, and the linear evaluation of heading-before-row fields."""

import random
from contextlib import nullcontext

import pytest
from lxml import etree

from theseus.documents import Document, Wrapper
from theseus.documents.isolation import IsolationRequired, mark_shared_thread
from theseus.documents.limits import DocumentError
from theseus.documents.xpath_nearest import parse_nearest_path

LONG_LIST = "<h2>Open</h2><ul>" + "<li><b>x</b></li>" * 20_000 + "</ul>"
NESTED = "<div>" * 500
ORDINARY = "<main><div><div>" + "<table><tr><th>A</th><td><a>1</a></td></tr></table>" * 300
MANY_ATTRIBUTES = " ".join(f'a{index}=">"' for index in range(30_000))


@pytest.mark.parametrize(
    ("page", "selector", "is_expensive"),
    [
        (LONG_LIST, "ul li", False),
        (LONG_LIST, "//ul/li[b]", False),
        (LONG_LIST, "p ~ li", True),
        (LONG_LIST, "li:nth-of-type(2)", True),
        (LONG_LIST, "ul:has(p) li", True),
        (LONG_LIST, "li:has(~ p)", True),
        (LONG_LIST, "//li[count(//li) > 0]", True),
        (LONG_LIST, "//li[preceding-sibling::p]", True),
        (LONG_LIST, "//li/following-sibling::li", True),
        (NESTED, "p div div div div", True),
        (NESTED, "div:is(p div div div div)", True),
        (NESTED, "//div[.//div[.//div[.//div]]]", True),
        (ORDINARY, "main div table td a", False),
        (ORDINARY, "tr:contains(A) td:nth-of-type(1)", False),
        (ORDINARY, "//th[. = 'A']/following-sibling::td//a", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_only_expensive_selectors_leave_the_shared_thread(page, selector, is_expensive):
    tree = Document(page.encode(), "text/html").html
    with pytest.raises(IsolationRequired) if is_expensive else nullcontext(), mark_shared_thread():
        assert tree.find_nodes(selector)


@pytest.mark.parametrize(
    ("page", "content_type", "message"),
    [
        ("".join(f"<p><b id={index}>x" for index in range(4000)), "text/html", "memory limit"),
        ("".join(f"<li><FONT size='{index}'>x" for index in range(4000)), "text/html", "memory limit"),
        (f"<p {MANY_ATTRIBUTES}>x</p>", "text/html", "5,000 attributes"),
        (f"<?xml version='1.0'?><item {MANY_ATTRIBUTES}/>", "text/xml", "5,000 attributes"),
    ],
    ids=["bold", "font", "html attributes", "xml attributes"],
)
def test_page_with_quadratic_cost_is_refused(page, content_type, message):
    with pytest.raises(DocumentError, match=message):
        Wrapper().read(Document(page.encode(), content_type))


@pytest.mark.parametrize(
    "page",
    [
        "".join(f"<p><b id={index}><i>x</i></b>" for index in range(4000)),
        "<p>x</p><script>if (a<b " + "word " * 20_000 + "</script>",
    ],
    ids=["closed formatting", "script"],
)
def test_page_that_only_looks_expensive_is_read(page):
    assert Wrapper().read(Document(page.encode(), "text/html")).records[0]["text"].startswith("x")


def build_random_tree(rng):
    elements = [etree.Element("root")]
    for index in range(40):
        element = etree.SubElement(
            rng.choice(elements[-6:] + elements[:2]), rng.choice(["h2", "h3", "li", "ul"])
        )
        element.text = f" {index} "
        if rng.random() < 0.5:
            element.set("id", str(index))
        elements.append(element)
    return elements


@pytest.mark.parametrize("axis", ["preceding-sibling", "following-sibling", "preceding", "following"])
@pytest.mark.parametrize(
    "template",
    [
        "{}::h2[1]",
        "./{}::*[1]/@id",
        "../{}::h2[@id][1]//text()",
        "ancestor::ul[1]/{}::*[self::h2 or self::h3][1]/li[1]",
        "normalize-space({}::ul[li[@id]][1])",
    ],
)
def test_nearest_path_matches_libxml2(axis, template):
    expression, rng = template.format(axis), random.Random(template)
    for _ in range(20):
        elements = build_random_tree(rng)
        expected = [element.xpath(expression) for element in elements]
        assert parse_nearest_path(expression).evaluate(elements) == expected


@pytest.mark.parametrize("predicates", ["[2][1]", "[last()][1]", "[position() > 1][1]", "[1][@id]"])
def test_positional_test_is_left_to_libxml2(predicates):
    assert parse_nearest_path(f"preceding-sibling::h2{predicates}") is None
