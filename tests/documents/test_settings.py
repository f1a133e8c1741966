"""Invalid wrapper settings raise on construction, with their key path and a hint."""

import pytest

from theseus.documents import Field, Filter, Wrapper
from theseus.errors import InputError


@pytest.mark.parametrize(
    ("selector", "hint"),
    [
        ("td[2]", "write ./td[2]"),
        ("h3/a/@href", "write ./h3/a/@href"),
        ("@id", "write ./@id"),
        ("count(td)", "write xpath:count(td)"),
        ("a[href", "closing ]"),
        ("a:has(b", "closing )"),
        ("a,", "extra comma"),
        ("div..x", "not a valid CSS"),
        ("a::href", "::attr(name)"),
        ("a[id=1]", "in quotes"),
        ("a:frist-child", '"first-child"'),
        ("div.md:flex", "\\:"),
        ("a::text, b", "different pseudo-elements"),
        ("$.price", "JSONPath"),
        (" ", "empty"),
        ("ｌｉ．ｎｅｗ", "Write li.new"),
        ("./td[", "not valid XPath"),
        ("./a[matches(., 'x')]", 'no function "matches"'),
        ("./a[@id=$x]", "variable"),
        ("/html/body/a", "relative to its record"),
    ],
)
def test_invalid_field_selector_reports_hint(selector, hint):
    with pytest.raises(InputError) as raised:
        Wrapper("tr", {"price": Field(selector)})
    assert hint in raised.value.problem
    assert raised.value.key_path == ("fields", "price", "select")


@pytest.mark.parametrize(
    ("settings", "key_path"),
    [
        ({"records": "$.items[?"}, ("records",)),
        ({"records": "a::text"}, ("records",)),
        ({"records": "> li"}, ("records",)),
        ({"records": "$", "fields": {"a": "a::text"}}, ("fields", "a")),
        ({"records": "$", "fields": {"a": "tags[x"}}, ("fields", "a")),
        ({"fields": {"a": Field(pattern="(")}}, ("fields", "a", "pattern")),
        ({"fields": {"a": Field(decimal=",")}}, ("fields", "a", "decimal")),
        ({"fields": {"a": Field(type="int", order="dmy")}}, ("fields", "a", "order")),
        ({"records": "li", "select": "main"}, ("select",)),
        ({"ignore": ["nav", "p["]}, ("ignore", 1)),
        ({"next": "?after={a[}"}, ("next",)),
        ({"encoding": "base64"}, ("encoding",)),
        ({"encoding": "klingon"}, ("encoding",)),
        ({"filters": ["sort", Filter(keep="a", drop="b")]}, ("filters", 1)),
        ({"filters": [Filter(keep="[")]}, ("filters", 0)),
        ({"filters": [Filter(keep="a", replacement="b")]}, ("filters", 0)),
        ({"filters": [Filter(substitute="(a)", replacement=r"\2")]}, ("filters", 0)),
        ({"filters": ["shuffle"]}, ("filters", 0)),
    ],
)
def test_invalid_setting_reports_key_path(settings, key_path):
    with pytest.raises(InputError) as raised:
        Wrapper(**settings)
    assert raised.value.key_path == key_path
