"""Struck and hidden text in a field's element gets a companion field."""

import pytest

from tests.documents.pages import make_document
from theseus.documents import Field, Wrapper


def read_rows(html, **fields):
    return Wrapper("li", fields).read(make_document(html))


@pytest.mark.parametrize("padding_count", [0, 40])
@pytest.mark.parametrize(
    ("row", "companions"),
    [
        ("<li><p>In stock</p>", {}),
        ("<li><p>In <del>st<b>ock</b></del></p>", {"status_struck": "stock"}),
        ("<li><p class=gone>In stock</p>", {"status_struck": "In stock"}),
        ("<li><p><span hidden>In</span> stock</p>", {"status_hidden": "In"}),
        ("<li style='display: none'><p>In stock</p>", {"status_hidden": "In stock"}),
        ("<li><i class=off></i><p>In stock</p><s>Other text</s>", {"status_hidden": "In stock"}),
    ],
)
def test_companions_are_present_only_where_needed(row, companions, padding_count):
    rules = "".join(f".unused{number}{{display:none}}" for number in range(5))
    style = f"<style>{rules} .gone{{text-decoration:line-through}} .off + p{{display:none}}</style>"
    result = read_rows(f"{style}<ul>{row}" + "<li><p>Other</p>" * padding_count, status="p")
    assert result.records == [{"status": "In stock"} | companions] + [{"status": "Other"}] * padding_count
    assert result.companion_fields == list(companions)
    assert not result.unwatched_fields


def test_price_keeps_its_value():
    result = read_rows("<li><del>$20</del> $15<li><del>$20</del><li>$20", price=Field(".", "price"))
    assert result.records == [
        {"price": 15, "price_struck": "$20"},
        {"price": 20, "price_struck": "$20"},
        {"price": 20},
    ]


def test_companions_cover_only_the_text_that_the_field_reads():
    result = read_rows(
        "<li><a href=/a>Size <s>XL or 42</s></a> <i hidden>x</i>",
        size=Field("a", pattern=r"\d+"),
        kind=Field("a", pattern="Size"),
        own="a::text",
        link="a::attr(href)",
        note="i",
        note_hidden="b",
    )
    assert result.companion_fields == ["size_struck"]
    assert (result.records[0]["size_struck"], result.records[0]["note_hidden"]) == ("42", None)
